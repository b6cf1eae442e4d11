#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ops/support/shapes.h"

// Threaded data movement for elements of any type. Only transposed() allocates, for its result.
namespace blocq {

/// Copies an array of `sizes`. Strides count elements; the input's may be zero or negative.
void copy_strided(std::size_t element_bytes, std::span<const std::int64_t> sizes, const void* input,
                  const PerAxis& input_strides, void* output, const PerAxis& output_strides);

/// Between tensors with as many bytes.
void copy_elements(const Tensor& input, Tensor& output);
/// Repeats `input` to fill `output`, to whose shape it must broadcast.
void broadcast_into(const Tensor& input, Tensor& output);
/// Sets every element to the one at `value`.
void fill(Tensor& output, const void* value);

/// Axis i of the output is axis `permutation[i]` of the input. The permutation must be valid.
void transpose_into(const Tensor& input, std::span<const std::int64_t> permutation, Tensor& output);
Tensor transposed(const Tensor& input, std::span<const std::int64_t> permutation);

}  // namespace blocq

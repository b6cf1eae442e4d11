#pragma once

#include <cstddef>
#include <cstdint>

namespace blocq::simd {

/// output[c * output_stride + r] = input[r * input_stride + c], for elements of 1, 2, 4 or 8 bytes. Strides
/// count elements.
void transpose(std::size_t element_bytes, std::int64_t rows, std::int64_t columns, const void* input,
               std::int64_t input_stride, void* output, std::int64_t output_stride);

}  // namespace blocq::simd

#pragma once

#include <cstdint>

#include "blocq/tensor.h"

namespace blocq {

enum class Fold : std::uint8_t { Sum, SumOfMagnitudes, SumOfSquares, Product, Min, Max };

/// Combines the elements along the axes whose bits are set in `axes`. Both tensors have one of the types
/// that widened_type() gives, and neither is empty. The result does not depend on the number of threads.
void fold_axes(Fold fold, const Tensor& input, std::uint64_t axes, Tensor& output);

}  // namespace blocq

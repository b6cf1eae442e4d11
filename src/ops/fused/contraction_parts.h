#pragma once

#include "base/function_ref.h"
#include "ops/fused/contraction.h"
#include "ops/matmul/tiled_product.h"

// What FusedConv, FusedDense and FusedMatMul share.
namespace blocq {

void write_common(const ContractionParams& params, Attributes& attributes);
/// `weight_axes` gives the letters of a packed weight's layout from its rank.
ContractionParams read_common(OpReader& reader, FunctionRef<std::string(std::size_t)> weight_axes);

/// The logical shape of the weight, after checking that a packed one is stored as its packing says.
const Shape& checked_weight_shape(const Contraction& op, Inputs inputs);
/// Checks the scales, zero points and bias, and returns the shape of the result after the epilogue.
Shape checked_result_shape(const Contraction& op, Inputs inputs, Shape sums, std::int64_t channels);

/// The weight input, addressed in place even if it is packed.
Weight weight_of(const Contraction& op, Inputs inputs);

/// Has `compute` fill sums of `shape`, then scales them along `channel_axis` and applies the epilogue.
void run_contraction(const Contraction& op, Inputs inputs, const Shape& shape, std::int64_t channel_axis,
                     FunctionRef<void(Tensor&)> compute, Tensor& output);

}  // namespace blocq

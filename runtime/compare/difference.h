#pragma once

#include "blocq/compare.h"
#include "ir/op.h"

namespace blocq {

/// Fills in the type, the counts and the verdict. `expected` is what `op` itself makes of `inputs`.
void measure_difference(const Op& op, Inputs inputs, const std::vector<Tensor>& expected,
                        const std::vector<Tensor>& actual, LayerComparison& layer);

}  // namespace blocq

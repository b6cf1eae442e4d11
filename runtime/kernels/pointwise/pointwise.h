#pragma once

#include <memory>
#include <vector>

#include "ops/fused/pointwise.h"
#include "runtime/step/step.h"

namespace blocq {

/// The shapes are as they lie in memory, all of one rank, and the inputs broadcast to the output.
std::unique_ptr<Step> make_pointwise_step(const PointwiseParams& params, const std::vector<Shape>& inputs,
                                          const Shape& output);

}  // namespace blocq

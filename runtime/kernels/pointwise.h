#pragma once

#include <memory>
#include <vector>

#include "ops/fused/pointwise.h"
#include "runtime/step/step.h"

namespace blocq {

/// The shapes are as they lie in memory, all of one rank, and the inputs broadcast to the output.
std::unique_ptr<Step> make_pointwise_step(const PointwiseParams& params, const std::vector<Shape>& inputs,
                                          const Shape& output);

/// Turns a row-major image into 8-bit channels-last pixels in the same pass as its pointwise work, which is
/// how most networks begin. Null if the image has too many channels, or the work has operands or a float
/// result.
std::unique_ptr<Step> make_interleaving_step(const PointwiseParams& params, const StepRequest& request);

}  // namespace blocq

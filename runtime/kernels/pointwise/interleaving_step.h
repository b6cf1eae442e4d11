#pragma once

#include <memory>

#include "ops/fused/pointwise.h"
#include "runtime/step/step.h"

namespace blocq {

/// Turns a row-major image into 8-bit channels-last pixels in the same pass as its pointwise work, which is
/// how most networks begin. Null if the image has too many channels, or the work has operands or a float
/// result.
std::unique_ptr<Step> make_interleaving_step(const PointwiseParams& params, const StepRequest& request);

}  // namespace blocq

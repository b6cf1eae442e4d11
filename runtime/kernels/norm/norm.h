#pragma once

#include <memory>

#include "runtime/step/step.h"

namespace blocq {

/// For a FusedNorm. Null unless its data has the result's shape, and each operand has that shape, or one row,
/// or one element.
std::unique_ptr<Step> make_norm_step(const StepRequest& request);

}  // namespace blocq

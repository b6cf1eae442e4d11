#pragma once

#include <memory>

#include "runtime/step/step.h"

namespace blocq {

/// For any float32 Rotary. Null if its tables broadcast along the features.
std::unique_ptr<Step> make_rotary_step(const StepRequest& request);

}  // namespace blocq

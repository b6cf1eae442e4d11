#pragma once

#include <memory>

#include "runtime/step/step.h"

namespace blocq::own {

/// For a Recurrence. Null if its weights are int8 and not constant.
std::unique_ptr<Step> make_recurrence_step(const StepRequest& request);

}  // namespace blocq::own

#pragma once

#include <memory>

#include "runtime/step/step.h"

namespace blocq::own {

/// For a CachedAttention in float32, whose tensors may be empty. The step takes the lengths of the cache and
/// of the mask from StepArguments::open_inputs, if there are any.
std::unique_ptr<Step> make_cached_attention_step(const StepRequest& request);

}  // namespace blocq::own

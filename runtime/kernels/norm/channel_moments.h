#pragma once

#include <memory>

#include "runtime/step/step.h"

namespace blocq {

/// For channels-last floats of this logical shape, which has elements. Its two outputs have an element for
/// each image and channel: minus the mean, and 1 / sqrt(variance + epsilon).
std::unique_ptr<Step> make_channel_moments_step(const Shape& shape, float epsilon);

}  // namespace blocq

#pragma once

#include <memory>

#include "runtime/x86/layer.h"

namespace blocq::x86 {

/// A 1-D or 2-D conv with one input and one output channel a group, a window of moderate size and no
/// dilation.
bool suits_depthwise(const LayerShape& shape);
std::unique_ptr<Step> make_depthwise_step(const Layer& layer);

}  // namespace blocq::x86

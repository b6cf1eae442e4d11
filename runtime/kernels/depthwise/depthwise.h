#pragma once

#include "runtime/kernels/layer/layer.h"

namespace blocq::own {

/// A 1-D or 2-D conv with one input and one output channel a group, a window of moderate size and no
/// dilation.
bool suits_depthwise(const LayerShape& shape);
Driver depthwise_driver();

}  // namespace blocq::own

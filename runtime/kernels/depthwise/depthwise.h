#pragma once

#include "runtime/kernels/layer/layer.h"

namespace blocq::own {

/// Whether it is a 1-D or 2-D conv with one input and one output channel a group, and a window of moderate
/// size.
bool suits_depthwise(const LayerShape& shape);
Driver depthwise_driver();

}  // namespace blocq::own

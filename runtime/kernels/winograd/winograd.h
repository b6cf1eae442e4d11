#pragma once

#include "runtime/kernels/layer/layer.h"

namespace blocq::own {

/// A 2-D 3 x 3 conv with one group, no stride or dilation, and input channels in multiples of 16, in output
/// tiles of 2 x 2 or 4 x 4 pixels.
Driver winograd_driver(int tile);

}  // namespace blocq::own

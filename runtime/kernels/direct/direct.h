#pragma once

#include "runtime/kernels/layer/layer.h"
#include "runtime/micro/arithmetic.h"

namespace blocq::own {

/// Any conv that is neither transposed nor depthwise, and any dense, as a matrix product whose rows are the
/// windows. "The loop nest" in docs/architecture.md has the picture and defines the words.
Driver direct_driver(Arithmetic arithmetic);

}  // namespace blocq::own

#pragma once

#include "runtime/kernels/layer/layer.h"

namespace blocq::own {

/// A 3 x 3 depthwise conv with strides of 1 or 2 that ends in a plain requantization, all in registers. With
/// VNNI, its weights less their zero point must fit int8.
Driver depthwise_3x3_driver();

}  // namespace blocq::own

#pragma once

#include <memory>

#include "runtime/x86/layer.h"

namespace blocq::x86 {

/// For a layer that suits_depthwise(). Null unless it has a 3 x 3 window, strides of 1 or 2, weights that fit
/// int8 without their zero point, and a plain requantization, on AVX-512 with VNNI.
std::unique_ptr<Step> make_depthwise_3x3_step(const Layer& layer);

}  // namespace blocq::x86

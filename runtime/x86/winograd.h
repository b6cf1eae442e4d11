#pragma once

#include <memory>

#include "runtime/x86/layer.h"

namespace blocq::x86 {

/// A 2-D 3 x 3 conv with one group, no stride or dilation, and input channels in multiples of 16.
bool suits_winograd(const LayerShape& shape);
/// On one thread, for output tiles of 2 x 2 or 4 x 4 pixels.
double winograd_cycles(const LayerShape& shape, VectorSet set, int tile);
/// Null if the weights do not prove the method exact.
std::unique_ptr<Step> make_winograd_step(const Layer& layer, int tile);

}  // namespace blocq::x86

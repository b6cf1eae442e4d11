#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/kernels/layer/layer.h"

namespace blocq::own {

/// Transformed weights as int16: for each block of columns and each point of a tile, that block's panels.
struct WinogradWeights {
  /// Undefined if some result or transformed weight could overflow, so that the method would not be exact.
  Tensor panels;
  /// Per output, the sum of its weights less their zero point.
  std::vector<std::int32_t> sums;
};

/// For output tiles of 2 x 2 or 4 x 4 pixels.
std::shared_ptr<const WinogradWeights> winograd_weights(const Layer& layer, int tile);

}  // namespace blocq::own

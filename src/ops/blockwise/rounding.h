#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "ops/blockwise/format.h"

// The float32 operations of a block-quantized product on 8-bit data. Every kernel does exactly these, block
// after block, on a total that starts as the bias.
namespace blocq {

/// Turns a block's data into steps from -127 to 127, given their largest magnitude. Data so small that this
/// would overflow counts as zero.
inline float steps_per_unit(float largest) {
  return largest > 128 / std::numeric_limits<float>::max() ? 127 / largest : 0;
}

struct RoundedBlock {
  /// Of one step.
  float scale = 0;
  /// Of all steps.
  std::int32_t sum = 0;
};

inline RoundedBlock round_block(const float* data, std::int64_t count, std::int8_t* steps) {
  float largest = 0;
  for (std::int64_t i = 0; i < count; ++i) largest = std::max(largest, std::abs(data[i]));
  RoundedBlock block{largest / 127};
  const float multiplier = steps_per_unit(largest);
  for (std::int64_t i = 0; i < count; ++i) {
    const float step = std::nearbyint(data[i] * multiplier);
    // What is not finite has no steps, and reaches the result through the scale.
    if (std::isnan(step)) block.scale = step;
    steps[i] = static_cast<std::int8_t>(std::isnan(step) ? 0 : step);
    block.sum += steps[i];
  }
  return block;
}

/// `products` is the sum of the data's steps times the codes as they are stored.
inline float add_block(const BlockFormat& format, std::int32_t products, RoundedBlock data, float scale,
                       float zero_point, float total) {
  const float centred =
      format.zero_points == BlockFormat::ZeroPoints::Centre
          ? static_cast<float>(products - format.centre() * data.sum)
          : std::fma(zero_point, static_cast<float>(-data.sum), static_cast<float>(products));
  return std::fma(centred, data.scale * scale, total);
}

}  // namespace blocq

#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "ops/blockwise/format.h"

// The float32 operations of a block-quantized product on 8-bit data. Every kernel does exactly these, block
// after block, on a total that starts as the bias.
namespace blocq {

/// The multiplier that maps a block's data to [-127, 127], given its largest magnitude. 0 for data so small
/// that the multiplier would overflow.
inline float steps_per_unit(float largest) {
  return largest > 128 / std::numeric_limits<float>::max() ? 127 / largest : 0;
}

struct RoundedBlock {
  /// The real value of one integer step.
  float scale = 0;
  /// The sum of the block's integers.
  std::int32_t sum = 0;
};

inline RoundedBlock round_block(const float* data, std::int64_t count, std::int8_t* steps) {
  float largest = 0;
  for (std::int64_t i = 0; i < count; ++i) largest = std::max(largest, std::abs(data[i]));
  RoundedBlock block{largest / 127};
  const float multiplier = steps_per_unit(largest);
  for (std::int64_t i = 0; i < count; ++i) {
    const float step = std::nearbyint(data[i] * multiplier);
    // A NaN or an infinity is stored as 0, and makes the result NaN through the scale.
    if (std::isnan(step)) block.scale = step;
    steps[i] = static_cast<std::int8_t>(std::isnan(step) ? 0 : step);
    block.sum += steps[i];
  }
  return block;
}

/// Adds one block to `total`. `products` is the dot product of the rounded data and the stored codes.
inline float add_block(const BlockFormat& format, std::int32_t products, RoundedBlock data, float scale,
                       float zero_point, float total) {
  const float centred =
      format.zero_points == BlockFormat::ZeroPoints::Centre
          ? static_cast<float>(products - format.centre() * data.sum)
          : std::fma(zero_point, static_cast<float>(-data.sum), static_cast<float>(products));
  return std::fma(centred, data.scale * scale, total);
}

}  // namespace blocq

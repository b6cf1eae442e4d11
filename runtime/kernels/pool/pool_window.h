#pragma once

#include <array>
#include <cstdint>

#include "ops/fused/pool.h"

namespace blocq {

/// The input pixels under one output pixel, without the padding.
struct PoolWindow {
  const void* first = nullptr;
  /// Per spatial axis. Strides are in elements.
  std::array<std::int64_t, 3> counts{};
  std::array<std::int64_t, 3> strides{};
  std::int64_t channels = 0;
  /// What an average divides by.
  float divisor = 1;
};

/// The largest stored value of each channel.
void pool_bytes(const PoolWindow& window, const Quantization& quantization, std::uint8_t* output);
/// The real maximum or average of each channel. It writes whole vectors.
void pool_reals(const PoolWindow& window, const PoolParams& params, float* output);

}  // namespace blocq

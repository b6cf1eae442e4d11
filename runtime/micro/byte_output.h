#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "runtime/step/requantization.h"

namespace blocq::own {

/// A Requantization without a lower clamp, worked out for some columns so that a kernel can apply it to sums
/// that are still in its registers. That saves their trip through memory, which costs as much as the epilogue
/// itself.
struct ByteOutput {
  static constexpr std::size_t kMostColumns = 64;

  /// What each sum starts from.
  alignas(64) std::array<std::int32_t, kMostColumns> offsets;
  /// Both are already multiplied by Requantization::multiplier.
  alignas(64) std::array<float, kMostColumns> scales;
  alignas(64) std::array<float, kMostColumns> biases;
  Requantization requantization;
  std::int64_t columns = 0;
  /// At the first row and column.
  std::uint8_t* output = nullptr;
  std::int64_t output_stride = 0;
  const std::uint8_t* residual = nullptr;
  std::int64_t residual_stride = 0;
};

}  // namespace blocq::own

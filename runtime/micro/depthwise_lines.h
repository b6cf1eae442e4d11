#pragma once

#include <cstdint>
#include <span>

#include "runtime/micro/arithmetic.h"

// A depthwise conv has no channels to sum over, so a step multiplies neighbouring pixels instead. Each pixel
// and channel of an input line first gets a history: a 32-bit word with that pixel in its lowest bits, and
// above it the three pixels before it as bytes, or the one before it as int16.
namespace blocq::own {

/// An input line to make histories from.
struct HistoryLine {
  /// The first channel of the line's first real pixel. Unused if there are none.
  const std::uint8_t* input = nullptr;
  std::int64_t pixel_stride = 0;
  std::int64_t channels = 0;
  /// The line is this much padding, this many real pixels, and padding again up to `length`.
  std::int64_t padding_before = 0;
  std::int64_t real_pixels = 0;
  std::int64_t length = 0;
  /// The pixels of one history lie this far apart.
  std::int64_t dilation = 1;
  /// The zero points of 64 channels.
  const std::uint8_t* padding = nullptr;
};

/// An output line to compute from histories.
struct DepthwiseLine {
  /// Per step, the history that the first output pixel reads in the first vector of channels.
  std::span<const std::int32_t* const> steps;
  /// HistoryLine::length.
  std::int64_t length = 0;
  std::int64_t stride = 1;
  std::int64_t pixels = 0;
  std::int64_t channels = 0;
  /// [vector of channels][step][lane].
  const std::int32_t* weights = nullptr;
};

}  // namespace blocq::own

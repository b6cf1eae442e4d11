#pragma once

#include <array>
#include <cstdint>

#include "runtime/micro/arithmetic.h"
#include "runtime/micro/byte_output.h"
#include "runtime/step/volume.h"

// A 3 x 3 depthwise conv in registers, where lines are interleaved so that a 32-bit lane holds several taps
// of one channel. With VNNI, a lane holds one pixel from each of four input lines, which is enough for two
// output lines at a stride of 1. Without VNNI it holds two int16: the top two taps of a window's column, or
// two neighbours in its bottom line.
namespace blocq::own {

/// For up to 64 channels. With VNNI: [upper or lower line of output][column of the window][interleaved
/// place]. Without, [0] holds the top two taps of each column, and [1] the bottom line as (left, 0), (0,
/// left) and (middle, right).
struct alignas(64) ColumnWeights {
  std::array<std::array<std::array<std::int32_t, ByteOutput::kMostColumns>, 3>, 2> columns{};
};

struct DepthwiseLines {
  /// The first pixel of each input line, and the distance between its pixels. A line of padding is one pixel
  /// with a stride of 0.
  std::array<const std::uint8_t*, 4> inputs{};
  std::array<std::int64_t, 4> pixel_strides{};
  /// The zero points of 64 channels.
  const std::uint8_t* padding = nullptr;
  /// Its stride is 1 or 2.
  WindowAxis width;
  /// 2 only with VNNI and strides of 1.
  int output_lines = 1;
  std::uint8_t* output = nullptr;
};

constexpr auto table_of_places(std::size_t (*place)(std::size_t channel)) {
  std::array<std::uint8_t, ByteOutput::kMostColumns> places{};
  for (std::size_t channel = 0; channel < places.size(); ++channel)
    places[channel] = static_cast<std::uint8_t>(place(channel));
  return places;
}

struct Depthwise3x3 {
  /// Quads with VNNI, and Widened without.
  Arithmetic arithmetic;
  /// For each of 64 channels, its position once the lines are interleaved. x86 interleaves within 128-bit
  /// lanes, which permutes the channels in groups of four. Packing the results to bytes undoes that, so
  /// per-channel arrays are simply kept in the permuted order.
  std::array<std::uint8_t, ByteOutput::kMostColumns> interleaved_places;
  /// Writes to `lines.output`, not to `bytes.output`. The per-column arrays of `bytes` are in interleaved
  /// order.
  void (*convolve)(const DepthwiseLines& lines, const ColumnWeights& weights, const ByteOutput& bytes);
};

}  // namespace blocq::own

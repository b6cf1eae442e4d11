#pragma once

#include <array>
#include <cstdint>

#include "runtime/micro/arithmetic.h"
#include "runtime/micro/byte_output.h"
#include "runtime/step/volume.h"

// A 3 x 3 depthwise conv in registers, where lines are interleaved so that a 32-bit lane holds several taps
// of one channel. With VNNI that is a column of four lines, which with a stride of 1 serve two lines of
// output. Without VNNI it is two int16: the top two of a column, or neighbours in the bottom line.
namespace blocq::own {

/// For up to 64 channels. With VNNI: [upper or lower line of output][column of the window][interleaved
/// place]. Without, [0] holds the top two taps of each column, and [1] the bottom line as (left, 0), (0,
/// left) and (middle, right).
struct alignas(64) ColumnWeights {
  std::array<std::array<std::array<std::int32_t, ByteOutput::kMostColumns>, 3>, 2> columns{};
};

struct DepthwiseLines {
  /// The first pixel of each line, and the step to the next. A line of padding is one pixel with a step of 0.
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
  /// Quads for the form with VNNI, and Widened for that without.
  Arithmetic arithmetic;
  /// Interleaving works within the 128-bit blocks of a vector, and deals their channels out to several
  /// vectors in fours. Packing undoes that, so all that is per channel is kept in that order: the place of a
  /// channel among 64.
  std::array<std::uint8_t, ByteOutput::kMostColumns> interleaved_places;
  /// `bytes` gives all but the place of the output, with its per-column arrays in interleaved order.
  void (*convolve)(const DepthwiseLines& lines, const ColumnWeights& weights, const ByteOutput& bytes);
};

}  // namespace blocq::own

#pragma once

#include <array>
#include <cstdint>

#include "runtime/kernels/volume.h"
#include "runtime/x86/byte_output.h"

// A 3 x 3 depthwise conv in AVX-512 registers. Four lines are interleaved, so that a 32-bit lane holds a
// column of one channel and one VNNI step covers three taps. With a stride of 1, those four lines serve two
// lines of output.
namespace blocq::x86 {

/// Interleaving works within blocks of 16 channels and leaves each of four vectors a quarter of every block.
/// Packing undoes that, so all that is per channel is kept in that order: the place of a channel among 64.
constexpr std::size_t interleaved_place(std::size_t channel) {
  return channel % 16 / 4 * 16 + channel / 16 * 4 + channel % 4;
}

/// For up to 64 channels: [upper or lower line of output][column of the window][interleaved place].
struct alignas(64) ColumnWeights {
  std::array<std::array<std::array<std::int32_t, ByteOutput::kMostColumns>, 3>, 2> columns{};
};

struct DepthwiseLines {
  /// The first pixel of each line, and the step to the next. A line of padding is one pixel with a step of 0.
  std::array<const std::uint8_t*, 4> inputs{};
  std::array<std::int64_t, 4> steps{};
  std::uint8_t zero_point = 0;
  /// Its stride is 1 or 2.
  WindowAxis width;
  /// 2 only with strides of 1.
  int output_lines = 1;
  std::uint8_t* output = nullptr;
};

/// `bytes` gives all but the place of the output, with its per-column arrays in interleaved order.
void convolve_lines(const DepthwiseLines& lines, const ColumnWeights& weights, const ByteOutput& bytes);

}  // namespace blocq::x86

#pragma once

#include <array>
#include <utility>

#include "base/memory.h"
#include "runtime/micro/x86/one_target.h"

// The loops of depthwise_lines.h. describe-inl.h says what `Instructions` has.
HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {

using own::Arithmetic;

/// Does several vectors of channels at once, to hide that each history depends on the one before. A partly
/// filled vector needs kVectors = 1.
template <int kBits, int kVectors>
void record_vectors(const own::HistoryLine& __restrict line, std::int64_t channel, std::int32_t* output) {
  const std::int64_t vector_stride = line.length * kLanes;
  const std::int64_t end_of_data = line.padding_before + line.real_pixels;
  for (std::int64_t first = 0; first < line.dilation; ++first) {
    I32s histories[kVectors]{};
    std::int64_t x = first;
    const auto push = [&](const std::uint8_t* pixel) HWY_ATTR {
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        const auto bytes = kVectors == 1 ? load_up_to(kQuarterU8, pixel + channel, line.channels - channel)
                                         : hn::LoadU(kQuarterU8, pixel + channel + v * kLanes);
        histories[v] = hn::Or(hn::ShiftLeft<kBits>(histories[v]), hn::PromoteTo(kI32, bytes));
        hn::Store(histories[v], kI32, output + v * vector_stride + x * kLanes);
      }
    };
    for (; x < line.padding_before; x += line.dilation) push(line.padding);
    for (; x < end_of_data; x += line.dilation)
      push(line.input + (x - line.padding_before) * line.pixel_stride);
    for (; x < line.length; x += line.dilation) push(line.padding);
  }
}

template <int kBits>
void record(const own::HistoryLine& line, std::int32_t* output) {
  std::int64_t channel = 0;
  for (; channel + 4 * kLanes <= line.channels; channel += 4 * kLanes)
    record_vectors<kBits, 4>(line, channel, output + channel * line.length);
  for (; channel + 2 * kLanes <= line.channels; channel += 2 * kLanes)
    record_vectors<kBits, 2>(line, channel, output + channel * line.length);
  for (; channel < line.channels; channel += kLanes)
    record_vectors<kBits, 1>(line, channel, output + channel * line.length);
}

inline constexpr int kMostDepthwisePixels = 8;

/// Neighbouring pixels share each step's weights, and their sums do not wait for each other. With a kStride
/// of 0, the stride is read from the line.
template <class Instructions, Arithmetic kArithmetic, int kStride, int kPixels>
void multiply_pixels(const own::DepthwiseLine& __restrict line, std::int64_t x, std::int32_t* output,
                     std::int64_t output_stride) {
  const std::int64_t pixel_stride = (kStride > 0 ? kStride : line.stride) * kLanes;
  const std::int32_t* weights = line.weights;
  for (std::int64_t channel = 0; channel < line.channels; channel += kLanes) {
    const std::int64_t offset = channel * line.length + x * pixel_stride;
    I32s sums[kPixels];
    HWY_UNROLL(8)
    for (I32s& sum : sums) sum = hn::Zero(kI32);
    const std::int32_t* const* step = line.steps.data();
    do {
      const std::int32_t* histories = hidden(*step + offset);
      const I32s weight = hn::Load(kI32, weights);
      weights += kLanes;
      HWY_UNROLL(8)
      for (int i = 0; i < kPixels; ++i)
        Instructions::template accumulate<kArithmetic>(sums[i], hn::Load(kI32, histories + i * pixel_stride),
                                                       weight);
    } while (++step != line.steps.data() + line.steps.size());
    HWY_UNROLL(8)
    for (int i = 0; i < kPixels; ++i) hn::Store(sums[i], kI32, output + (x + i) * output_stride + channel);
  }
}

template <class Instructions, Arithmetic kArithmetic, int kStride, int... kIndex>
constexpr auto pixel_table(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{multiply_pixels<Instructions, kArithmetic, kStride, kIndex + 1>...};
}

template <class Instructions, Arithmetic kArithmetic>
void multiply_any(const own::DepthwiseLine& line, std::int32_t* sums, std::int64_t sums_stride) {
  constexpr std::make_integer_sequence<int, kMostDepthwisePixels> kCounts;
  static constexpr std::array kKernels = {pixel_table<Instructions, kArithmetic, 1>(kCounts),
                                          pixel_table<Instructions, kArithmetic, 0>(kCounts)};
  // Groups are made nearly equal, since a small one cannot keep the multipliers busy.
  const int pixels = static_cast<int>(line.pixels);
  for (int x = 0, groups = divide_up(pixels, kMostDepthwisePixels); groups > 0; --groups) {
    const int count = (pixels - x) / groups;
    kKernels[line.stride == 1 ? 0 : 1][count - 1](line, x, sums, sums_stride);
    x += count;
  }
}

inline void record_histories(Arithmetic arithmetic, const own::HistoryLine& line, std::int32_t* histories) {
  (arithmetic == Arithmetic::Widened ? record<16> : record<8>)(line, histories);
}

template <class Instructions>
void multiply_histories(Arithmetic arithmetic, const own::DepthwiseLine& line, std::int32_t* sums,
                        std::int64_t sums_stride) {
  if constexpr (Instructions::kByteArithmetic == Arithmetic::Quads) {
    if (arithmetic == Arithmetic::Quads)
      return multiply_any<Instructions, Arithmetic::Quads>(line, sums, sums_stride);
  }
  multiply_any<Instructions, Arithmetic::Widened>(line, sums, sums_stride);
}

}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#pragma once

#include "runtime/micro/x86/one_target.h"

// The loop of depthwise_3x3_lines.h without VNNI, where a lane holds two taps as int16.
HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE::depthwise_3x3 {

inline constexpr std::int64_t kChannels = 2 * kLanes;
inline constexpr hn::Half<decltype(kU8)> kHalfU8;

// Two taps of kChannels channels.
struct Pairs {
  HWY_INLINE Pairs(I16s first, I16s second)
      : low(hn::InterleaveLower(kI16, first, second)), high(hn::InterleaveUpper(kI16, first, second)) {}

  I16s low;
  I16s high;
};

struct Column {
  Pairs top;
  I16s bottom;
};

struct Sums {
  I32s low;
  I32s high;
};

// Slides along a line, over kChannels channels, or fewer if not `kWhole`. Each column is read once and added
// to the sums of all the windows that it lies in, which takes fewer registers than keeping the columns.
template <int kStride, bool kWhole>
class Slider {
 public:
  HWY_INLINE Slider(const own::DepthwiseLines& lines, const own::ColumnWeights& weights,
                    const own::ByteOutput& bytes, std::int64_t channel)
      : highest_(hn::Set(kF32, bytes.requantization.highest)),
        zero_point_(
            hn::Set(kI16, static_cast<std::int16_t>(unsigned_zero_point(bytes.requantization.output)))),
        flip_(hn::Set(kHalfU8, sign_flip(bytes.requantization.output))),
        lines_(lines),
        inputs_{lines.inputs[0] + channel, lines.inputs[1] + channel, lines.inputs[2] + channel},
        pixel_strides_{lines.pixel_strides[0], lines.pixel_strides[1], lines.pixel_strides[2]},
        padding_(lines.padding + channel),
        channels_(bytes.columns - channel),
        taps_(hidden(&weights.columns[0][0][channel])),
        offsets_(hidden(&bytes.offsets[channel])),
        scales_(hidden(&bytes.scales[channel])),
        biases_(hidden(&bytes.biases[channel])) {}

  /// Takes the columns up to `x`, and returns the sums of the window that ends there.
  template <bool kMayPad>
  HWY_INLINE Sums advance_to(std::int64_t x) {
    const Column right = column_at<kMayPad>(x);
    const Sums opened = add({hn::Load(kI32, offsets_), hn::Load(kI32, offsets_ + kLanes)}, right.top, 0, 0);
    if constexpr (kStride == 2) {
      const Column middle = column_at<kMayPad>(x - 1);
      const Pairs bottom(middle.bottom, right.bottom);
      const Sums done = add(add(add(begun_, middle.top, 0, 1), right.top, 0, 2), bottom, 1, 2);
      begun_ = add(opened, bottom, 1, 1);
      return done;
    } else {
      const Pairs bottom(last_bottom_, right.bottom);
      const Sums done = add(add(nearly_done_, right.top, 0, 2), bottom, 1, 2);
      nearly_done_ = add(add(begun_, right.top, 0, 1), bottom, 1, 0);
      begun_ = opened;
      last_bottom_ = right.bottom;
      return done;
    }
  }

  HWY_INLINE void store(const Sums& sums, std::uint8_t* output) const {
    const I16s words = hn::SaturatedAdd(
        hn::ReorderDemote2To(kI16, scaled(sums.low, 0), scaled(sums.high, kLanes)), zero_point_);
    const auto packed = hn::DemoteTo(kHalfU8, words) ^ flip_;
    kWhole ? hn::StoreU(packed, kHalfU8, output) : hn::StoreN(packed, kHalfU8, output, channels_);
  }

 private:
  template <bool kMayPad>
  HWY_INLINE Column column_at(std::int64_t x) const {
    if (kMayPad && (x < 0 || x >= lines_.width.input)) {
      const I16s padding = hn::PromoteTo(kI16, hn::LoadU(kHalfU8, padding_));
      return {{padding, padding}, padding};
    }
    const auto pixel = [&](int line) HWY_ATTR {
      const std::uint8_t* from = inputs_[line] + x * pixel_strides_[line];
      return hn::PromoteTo(kI16, kWhole ? hn::LoadU(kHalfU8, from) : hn::LoadN(kHalfU8, from, channels_));
    };
    return {{pixel(0), pixel(1)}, pixel(2)};
  }

  HWY_INLINE Sums add(const Sums& sums, const Pairs& pairs, int line, int tap) const {
    const std::int32_t* weights = taps_ + (3 * line + tap) * own::ByteOutput::kMostColumns;
    return {sums.low + hn::WidenMulPairwiseAdd(kI32, pairs.low, hn::BitCast(kI16, hn::Load(kI32, weights))),
            sums.high + hn::WidenMulPairwiseAdd(kI32, pairs.high,
                                                hn::BitCast(kI16, hn::Load(kI32, weights + kLanes)))};
  }

  HWY_INLINE I32s scaled(I32s sums, std::int64_t at) const {
    return rounded(hn::Min(
        hn::MulAdd(hn::ConvertTo(kF32, sums), hn::Load(kF32, scales_ + at), hn::Load(kF32, biases_ + at)),
        highest_));
  }

  Sums begun_{};
  Sums nearly_done_{};
  I16s last_bottom_{};
  F32s highest_;
  I16s zero_point_;
  hn::Vec<decltype(kHalfU8)> flip_;
  const own::DepthwiseLines& lines_;
  const std::uint8_t* inputs_[3];
  std::int64_t pixel_strides_[3];
  const std::uint8_t* padding_;
  std::int64_t channels_;
  // These go through hidden(), or else GCC would keep a pointer for each vector, on the stack.
  const std::int32_t* taps_;
  const std::int32_t* offsets_;
  const float* scales_;
  const float* biases_;
};

template <int kStride, bool kWhole>
HWY_INLINE void convolve(const own::DepthwiseLines& lines, const own::ColumnWeights& weights,
                         const own::ByteOutput& bytes, std::int64_t channel) {
  Slider<kStride, kWhole> slider(lines, weights, bytes, channel);
  const std::int64_t output_stride = bytes.output_stride;
  std::uint8_t* output = lines.output + channel;
  std::int64_t x = lines.width.start(0);
  const std::int64_t end = lines.width.start(lines.width.output) + 2;
  const std::int64_t end_of_data = std::min(end, lines.width.input);
  HWY_UNROLL(2)
  for (int i = 0; i < 2; i += kStride, x += kStride) slider.template advance_to<true>(x);
  while (x < end) {
    // Away from the padding, the loop has no other branch.
    for (; x >= kStride - 1 && x < end_of_data; x += kStride, output += output_stride)
      slider.store(slider.template advance_to<false>(x), output);
    if (x >= end) break;
    slider.store(slider.template advance_to<true>(x), output);
    x += kStride;
    output += output_stride;
  }
}

template <int kStride>
void convolve_channels(const own::DepthwiseLines& lines, const own::ColumnWeights& weights,
                       const own::ByteOutput& bytes) {
  std::int64_t channel = 0;
  for (; channel + kChannels <= bytes.columns; channel += kChannels)
    convolve<kStride, true>(lines, weights, bytes, channel);
  if (channel < bytes.columns) convolve<kStride, false>(lines, weights, bytes, channel);
}

inline constexpr own::Depthwise3x3 kOnPairs = {
    own::Arithmetic::Widened, own::table_of_places([](std::size_t channel) -> std::size_t {
      return channel / kChannels * kChannels + channel % 8 / 4 * kLanes + channel % kChannels / 8 * 4 +
             channel % 4;
    }),
    [](const own::DepthwiseLines& lines, const own::ColumnWeights& weights, const own::ByteOutput& bytes) {
      (lines.width.stride == 2 ? convolve_channels<2> : convolve_channels<1>)(lines, weights, bytes);
    }};

}  // namespace blocq::HWY_NAMESPACE::depthwise_3x3
HWY_AFTER_NAMESPACE();

#define BLOCQ_VECTOR_TARGET HWY_AVX3
#include "runtime/micro/x86/one_target.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {
namespace {

// In assembly, since Highway offers VNNI only together with Ice Lake's other extensions.
template <class Sums, class Bytes>
HWY_INLINE Sums add_quads(Sums sums, Bytes data, Sums weights) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(data.raw), "vm"(weights.raw));
  return sums;
}

template <int kChannels, int kStride, int kOutputLines>
void convolve(const own::DepthwiseLines lines, const own::ColumnWeights& __restrict weights,
              const own::ByteOutput& __restrict bytes) {
  const hn::FixedTag<std::uint8_t, kChannels> u8;
  const hn::Repartition<std::int16_t, decltype(u8)> i16;
  const hn::Repartition<std::int32_t, decltype(u8)> i32;
  const hn::Repartition<float, decltype(u8)> f32;
  using Bytes = hn::Vec<decltype(u8)>;
  struct Column {
    Bytes quarters[4];
  };
  const auto channels = hn::FirstN(u8, bytes.columns);
  const auto highest = hn::Set(f32, bytes.requantization.highest);
  const auto zero_point =
      hn::Set(i16, static_cast<std::int16_t>(unsigned_zero_point(bytes.requantization.output)));
  const Bytes flip = hn::Set(u8, sign_flip(bytes.requantization.output));
  const std::int64_t output_stride = bytes.output_stride;

  const auto interleaved = [&](Bytes first, Bytes second, Bytes third, Bytes fourth) HWY_ATTR -> Column {
    const auto upper_low = hn::BitCast(i16, hn::InterleaveLower(u8, first, second));
    const auto upper_high = hn::BitCast(i16, hn::InterleaveUpper(u8, first, second));
    const auto lower_low = hn::BitCast(i16, hn::InterleaveLower(u8, third, fourth));
    const auto lower_high = hn::BitCast(i16, hn::InterleaveUpper(u8, third, fourth));
    return {hn::BitCast(u8, hn::InterleaveLower(i16, upper_low, lower_low)),
            hn::BitCast(u8, hn::InterleaveUpper(i16, upper_low, lower_low)),
            hn::BitCast(u8, hn::InterleaveLower(i16, upper_high, lower_high)),
            hn::BitCast(u8, hn::InterleaveUpper(i16, upper_high, lower_high))};
  };
  const auto column_at = [&](std::int64_t x) HWY_ATTR -> Column {
    if (HWY_UNLIKELY(x < 0 || x >= lines.width.input)) {
      const Bytes padding = hn::LoadU(u8, lines.padding);
      return interleaved(padding, padding, padding, padding);
    }
    const auto pixel = [&](int line) HWY_ATTR {
      return hn::MaskedLoad(channels, u8, lines.inputs[line] + x * lines.pixel_strides[line]);
    };
    const Bytes third = pixel(2);
    return interleaved(pixel(0), pixel(1), third, kOutputLines == 2 ? pixel(3) : third);
  };

  std::int64_t x = lines.width.start(0);
  Column left = column_at(x++);
  Column middle = kStride == 1 ? column_at(x++) : left;
  for (std::int64_t pixel = 0; pixel < lines.width.output; ++pixel) {
    if constexpr (kStride == 2) middle = column_at(x++);
    const Column right = column_at(x++);
    HWY_UNROLL(2)
    for (int line = 0; line < kOutputLines; ++line) {
      const auto quarter = [&](int q) HWY_ATTR {
        const auto weight = [&](int tap)
                                HWY_ATTR { return hn::Load(i32, &weights.columns[line][tap][16 * q]); };
        auto sums = add_quads(hn::Load(i32, &bytes.offsets[16 * q]), left.quarters[q], weight(0));
        sums = add_quads(sums, middle.quarters[q], weight(1));
        sums = add_quads(sums, right.quarters[q], weight(2));
        const auto steps = hn::MulAdd(hn::ConvertTo(f32, sums), hn::Load(f32, &bytes.scales[16 * q]),
                                      hn::Load(f32, &bytes.biases[16 * q]));
        return rounded(hn::Min(steps, highest));
      };
      const auto half = [&](int q) HWY_ATTR {
        return hn::SaturatedAdd(hn::ReorderDemote2To(i16, quarter(q), quarter(q + 1)), zero_point);
      };
      hn::BlendedStore(hn::Xor(hn::ReorderDemote2To(u8, half(0), half(2)), flip), channels, u8,
                       lines.output + (line * lines.width.output + pixel) * output_stride);
    }
    left = kStride == 1 ? middle : right;
    middle = right;
  }
}

template <int kChannels>
auto kernel_for(const own::DepthwiseLines& lines) {
  return lines.width.stride == 2   ? convolve<kChannels, 2, 1>
         : lines.output_lines == 2 ? convolve<kChannels, 1, 2>
                                   : convolve<kChannels, 1, 1>;
}

}  // namespace
}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace blocq::own {

extern constinit const Depthwise3x3 kAvx512VnniDepthwise3x3 = {
    Arithmetic::Quads, table_of_places([](std::size_t channel) {
      return channel % 16 / 4 * 16 + channel / 16 * 4 + channel % 4;
    }),
    [](const DepthwiseLines& lines, const ColumnWeights& weights, const ByteOutput& bytes) {
      (bytes.columns > 32 ? N_AVX3::kernel_for<64>(lines) : N_AVX3::kernel_for<32>(lines))(lines, weights,
                                                                                           bytes);
    }};

}  // namespace blocq::own

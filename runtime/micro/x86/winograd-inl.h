#pragma once

#include "runtime/micro/x86/one_target.h"

// The data and output transforms of F(2x2, 3x3) and F(4x4, 3x3).
HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {

// Each of these transforms one line: it reads in(i) and calls out(i, value).
template <int kTile, class In, class Out>
HWY_INLINE void input_line(const In& in, const Out& out) {
  const I16s d1 = in(1);
  const I16s d2 = in(2);
  const I16s d3 = in(3);
  if constexpr (kTile == 2) {
    out(0, in(0) - d2);
    out(1, d1 + d2);
    out(2, d2 - d1);
    out(3, d1 - d3);
  } else {
    const I16s d4 = in(4);
    const I16s even = d4 - d2;
    const I16s odd = d3 - d1;
    const I16s far_even = d4 - hn::ShiftLeft<2>(d2);
    const I16s far_odd = d3 - hn::ShiftLeft<2>(d1);
    out(0, hn::ShiftLeft<2>(in(0) - d2) + even);
    out(1, far_even + far_odd);
    out(2, far_even - far_odd);
    out(3, even + (odd + odd));
    out(4, even - (odd + odd));
    out(5, (in(5) - d3) - hn::ShiftLeft<2>(odd));
  }
}

template <int kTile, class In, class Out>
HWY_INLINE void output_line(const In& in, const Out& out) {
  const I32s sum = in(1) + in(2);
  const I32s difference = in(1) - in(2);
  if constexpr (kTile == 2) {
    out(0, in(0) + sum);
    out(1, difference - in(3));
  } else {
    const I32s far_sum = in(3) + in(4);
    const I32s far_difference = hn::ShiftLeft<1>(in(3) - in(4));
    out(0, in(0) + sum + far_sum);
    out(1, difference + far_difference);
    out(2, sum + hn::ShiftLeft<2>(far_sum));
    out(3, difference + hn::ShiftLeft<2>(far_difference + in(5)));
  }
}

template <int kTile>
HWY_INLINE I32s unscaled(I32s sum) {
  return kTile == 2 ? hn::ShiftRight<2>(sum) : hn::ShiftRight<6>(sum * hn::Set(kI32, own::kInverseOfNine));
}

template <int kTile>
void transform_input_tile(const std::uint8_t* const* pixels, std::int64_t channels, std::int16_t* points,
                          std::int64_t point_stride) {
  constexpr int kSide = kTile + 2;
  const hn::Half<decltype(kU8)> half_u8;
  for (std::int64_t channel = 0; channel < channels; channel += 2 * kLanes) {
    I16s columns[kSide][kSide];
    const auto load = [&](const auto& bytes) HWY_ATTR {
      HWY_UNROLL(6)
      for (int x = 0; x < kSide; ++x) {
        input_line<kTile>(
            [&](int y) HWY_ATTR { return hn::PromoteTo(kI16, bytes(pixels[y * kSide + x] + channel)); },
            [&](int y, I16s value) HWY_ATTR { columns[y][x] = value; });
      }
    };
    // The channels are a multiple of 16, so any remainder is exactly half an AVX-512 vector.
    if (channels - channel >= 2 * kLanes) {
      load([&](const std::uint8_t* from) HWY_ATTR { return hn::LoadU(half_u8, from); });
    } else {
      load([&](const std::uint8_t* from)
               HWY_ATTR { return hn::ZeroExtendVector(half_u8, hn::LoadU(kQuarterU8, from)); });
    }
    HWY_UNROLL(6)
    for (int y = 0; y < kSide; ++y) {
      std::int16_t* line = points + y * kSide * point_stride + channel;
      input_line<kTile>([&](int x) HWY_ATTR { return columns[y][x]; },
                        [&](int x, I16s value) HWY_ATTR { hn::Store(value, kI16, line + x * point_stride); });
    }
  }
}

template <int kTile>
void transform_output_tile(const std::int32_t* points, std::int64_t point_stride, std::int64_t columns,
                           std::int32_t* sums, std::int64_t line_stride) {
  constexpr int kSide = kTile + 2;
  for (std::int64_t column = 0; column < columns; column += kLanes) {
    I32s lines[kTile][kSide];
    HWY_UNROLL(6)
    for (int x = 0; x < kSide; ++x) {
      output_line<kTile>(
          [&](int y) HWY_ATTR { return hn::Load(kI32, points + (y * kSide + x) * point_stride + column); },
          [&](int y, I32s value) HWY_ATTR { lines[y][x] = value; });
    }
    HWY_UNROLL(4)
    for (int y = 0; y < kTile; ++y) {
      std::int32_t* line = sums + y * line_stride + column;
      output_line<kTile>([&](int x) HWY_ATTR { return lines[y][x]; },
                         [&](int x, I32s value) HWY_ATTR {
                           hn::Store(unscaled<kTile>(value), kI32, line + x * own::kBlockColumns);
                         });
    }
  }
}

inline void transform_input(int tile, const std::uint8_t* const* pixels, std::int64_t channels,
                            std::int16_t* points, std::int64_t point_stride) {
  (tile == 2 ? transform_input_tile<2> : transform_input_tile<4>)(pixels, channels, points, point_stride);
}

inline void transform_output(int tile, const std::int32_t* points, std::int64_t point_stride,
                             std::int64_t columns, std::int32_t* sums, std::int64_t line_stride) {
  (tile == 2 ? transform_output_tile<2> : transform_output_tile<4>)(points, point_stride, columns, sums,
                                                                    line_stride);
}

}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

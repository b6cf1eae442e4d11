#include "runtime/kernels/product/float_panels.h"

#include <array>
#include <utility>

#include "base/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/product/float_panels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "runtime/micro/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {
namespace {

using own::float_panels::kPanel;
using own::float_panels::Stretch;

/// Two vectors of each fill 12 of 16 registers.
constexpr int kTileRows = 6;

HWY_INLINE const float* weights_of(const Stretch& stretch, std::int64_t column) {
  return stretch.weights + column / kPanel * stretch.panel_stride + column % kPanel;
}

template <int kRows, int kVectors>
HWY_NOINLINE void dense_tile(const Stretch& __restrict stretch, std::int64_t row, std::int64_t column) {
  F32s sums[kRows * kVectors];
  HWY_UNROLL(12)
  for (F32s& sum : sums) sum = hn::Zero(kF32);
  const std::int64_t panel_stride = stretch.panel_stride;
  const std::int64_t row_stride = stretch.data_row_stride;
  for (std::int64_t tap = 0; tap < stretch.taps; ++tap) {
    const float* data = stretch.data + row * row_stride + tap * stretch.data_tap_stride;
    const float* weights = weights_of(stretch, column) + tap * stretch.weights_tap_stride;
    const float* const end = data + stretch.depth;
    HWY_UNROLL(2)
    do {
      HWY_UNROLL(12)
      for (int i = 0; i < kRows * kVectors; ++i) {
        const std::int64_t at = i % kVectors * kLanes;
        sums[i] = hn::MulAdd(hn::Set(kF32, data[i / kVectors * row_stride]),
                             hn::LoadU(kF32, weights + at / kPanel * panel_stride + at % kPanel), sums[i]);
      }
      weights += kPanel;
    } while (++data != end);
  }
  HWY_UNROLL(12)
  for (int i = 0; i < kRows * kVectors; ++i) {
    const std::int64_t at = column + i % kVectors * kLanes;
    hn::StoreU(stretch.bias ? sums[i] + hn::LoadU(kF32, stretch.bias + at) : sums[i], kF32,
               stretch.sums + (row + i / kVectors) * stretch.sums_stride + at);
  }
}

template <int... kIndex>
constexpr auto dense_tiles(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{dense_tile<kIndex / 2 + 1, kIndex % 2 + 1>...};
}

void dense_stretch(const Stretch& stretch) {
  static constexpr auto kTiles = dense_tiles(std::make_integer_sequence<int, 2 * kTileRows>());
  // Tiles are made nearly equal, since a low one cannot keep the multipliers busy.
  const std::int64_t tiles = divide_up<std::int64_t>(stretch.rows, kTileRows);
  const std::int64_t low = stretch.rows / tiles;
  const std::int64_t taller_rows = stretch.rows % tiles * (low + 1);
  std::int64_t column = 0;
  // Few rows need wide tiles to have enough independent sums.
  for (; stretch.rows == 1 && column + 8 * kLanes <= stretch.columns; column += 8 * kLanes)
    dense_tile<1, 8>(stretch, 0, column);
  for (; stretch.rows <= 2 && column + 4 * kLanes <= stretch.columns; column += 4 * kLanes)
    (stretch.rows == 1 ? dense_tile<1, 4> : dense_tile<2, 4>)(stretch, 0, column);
  for (; column < stretch.columns; column += 2 * kLanes) {
    const std::int64_t vectors = stretch.columns - column > kLanes ? 2 : 1;
    for (std::int64_t row = 0; row < stretch.rows;) {
      const std::int64_t height = row < taller_rows ? low + 1 : low;
      kTiles[2 * (height - 1) + vectors - 1](stretch, row, column);
      row += height;
    }
  }
}

void depthwise_stretch(const Stretch& given) {
  const Stretch stretch = given;
  for (std::int64_t column = 0; column < stretch.columns; column += kLanes) {
    const float* weights = weights_of(stretch, column);
    for (std::int64_t row = 0; row < stretch.rows; ++row) {
      F32s sum = hn::Zero(kF32);
      for (std::int64_t tap = 0; tap < stretch.taps; ++tap) {
        const float* data = stretch.data + row * stretch.data_row_stride + tap * stretch.data_tap_stride;
        sum = hn::MulAdd(load_up_to(kF32, data + column, stretch.columns - column),
                         hn::LoadU(kF32, weights + tap * stretch.weights_tap_stride), sum);
      }
      hn::StoreU(sum + hn::LoadU(kF32, stretch.bias + column), kF32,
                 stretch.sums + row * stretch.sums_stride + column);
    }
  }
}

}  // namespace
}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace blocq {

HWY_EXPORT(dense_stretch);
HWY_EXPORT(depthwise_stretch);

void own::float_panels::multiply_dense(const Stretch& stretch) {
  HWY_DYNAMIC_DISPATCH(dense_stretch)(stretch);
}

void own::float_panels::multiply_depthwise(const Stretch& stretch) {
  HWY_DYNAMIC_DISPATCH(depthwise_stretch)(stretch);
}

}  // namespace blocq
#endif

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
using own::float_panels::Product;

/// A tile of 6 rows by 2 vectors fills 12 of 16 registers.
constexpr int kTileRows = 6;

HWY_INLINE const float* weights_of(const Product& product, std::int64_t column) {
  return product.weights + column / kPanel * product.panel_stride + column % kPanel;
}

template <int kRows, int kVectors>
HWY_NOINLINE void dense_tile(const Product& __restrict product, std::int64_t row, std::int64_t column) {
  F32s sums[kRows * kVectors];
  HWY_UNROLL(12)
  for (F32s& sum : sums) sum = hn::Zero(kF32);
  const std::int64_t panel_stride = product.panel_stride;
  const std::int64_t row_stride = product.data_row_stride;
  for (std::int64_t tap = 0; tap < product.taps; ++tap) {
    const float* data = product.data + row * row_stride + tap * product.data_tap_stride;
    const float* weights = weights_of(product, column) + tap * product.weights_tap_stride;
    const float* const end = data + product.depth;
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
    hn::StoreU(product.bias ? sums[i] + hn::LoadU(kF32, product.bias + at) : sums[i], kF32,
               product.sums + (row + i / kVectors) * product.sums_stride + at);
  }
}

template <int... kIndex>
constexpr auto dense_tiles(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{dense_tile<kIndex / 2 + 1, kIndex % 2 + 1>...};
}

void dense_product(const Product& product) {
  static constexpr auto kTiles = dense_tiles(std::make_integer_sequence<int, 2 * kTileRows>());
  // The tiles get nearly equal heights, since one with few rows cannot keep the multipliers busy.
  const std::int64_t tiles = divide_up<std::int64_t>(product.rows, kTileRows);
  const std::int64_t low = product.rows / tiles;
  const std::int64_t taller_rows = product.rows % tiles * (low + 1);
  std::int64_t column = 0;
  // Few rows need wide tiles to have enough independent sums.
  for (; product.rows == 1 && column + 8 * kLanes <= product.columns; column += 8 * kLanes)
    dense_tile<1, 8>(product, 0, column);
  for (; product.rows <= 2 && column + 4 * kLanes <= product.columns; column += 4 * kLanes)
    (product.rows == 1 ? dense_tile<1, 4> : dense_tile<2, 4>)(product, 0, column);
  for (; column < product.columns; column += 2 * kLanes) {
    const std::int64_t vectors = product.columns - column > kLanes ? 2 : 1;
    for (std::int64_t row = 0; row < product.rows;) {
      const std::int64_t height = row < taller_rows ? low + 1 : low;
      kTiles[2 * (height - 1) + vectors - 1](product, row, column);
      row += height;
    }
  }
}

void depthwise_product(const Product& given) {
  const Product product = given;
  for (std::int64_t column = 0; column < product.columns; column += kLanes) {
    const float* weights = weights_of(product, column);
    for (std::int64_t row = 0; row < product.rows; ++row) {
      F32s sum = hn::Zero(kF32);
      for (std::int64_t tap = 0; tap < product.taps; ++tap) {
        const float* data = product.data + row * product.data_row_stride + tap * product.data_tap_stride;
        sum = hn::MulAdd(load_up_to(kF32, data + column, product.columns - column),
                         hn::LoadU(kF32, weights + tap * product.weights_tap_stride), sum);
      }
      hn::StoreU(sum + hn::LoadU(kF32, product.bias + column), kF32,
                 product.sums + row * product.sums_stride + column);
    }
  }
}

}  // namespace
}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace blocq {

HWY_EXPORT(dense_product);
HWY_EXPORT(depthwise_product);

void own::float_panels::multiply_dense(const Product& product) {
  HWY_DYNAMIC_DISPATCH(dense_product)(product);
}

void own::float_panels::multiply_depthwise(const Product& product) {
  HWY_DYNAMIC_DISPATCH(depthwise_product)(product);
}

}  // namespace blocq
#endif

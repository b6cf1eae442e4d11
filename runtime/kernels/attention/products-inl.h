// Attention's matrix products that no microkernel has. Included once per instruction set.
#if defined(BLOCQ_ATTENTION_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BLOCQ_ATTENTION_PRODUCTS_INL_H
#undef BLOCQ_ATTENTION_PRODUCTS_INL_H
#else
#define BLOCQ_ATTENTION_PRODUCTS_INL_H
#endif

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/memory.h"
#include "base/parallel.h"
#include "runtime/kernels/attention/loops.h"
#include "runtime/micro/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE::attention {

using own::attention::FloatProduct;

/// A tile's sums fill 24 of 32 registers, or 12 of 16.
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = kLanes == 16 ? 4 : 2;

/// Multiplies tiles of one size, one below the other.
template <int kRows, int kVectors>
void multiply_tiles(const FloatProduct& __restrict product, Range rows, std::int64_t column) {
  const std::int64_t width = product.right.width;
  const std::int64_t row_stride = product.row_stride;
  const std::int64_t depth_stride = product.depth_stride;
  for (std::int64_t row = rows.begin; row < rows.end; row += kRows) {
    F32s sums[kRows][kVectors];
    HWY_UNROLL(24)
    for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(kF32);
    const float* left = product.left + row * row_stride;
    const float* right = product.right.values + column;
    const float* const end = right + product.right.rows * width;
    HWY_UNROLL(2)
    do {
      F32s columns[kVectors];
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) columns[v] = hn::Load(kF32, right + v * kLanes);
      HWY_UNROLL(6)
      for (int r = 0; r < kRows; ++r) {
        const F32s element = hn::Set(kF32, left[r * row_stride]);
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(element, columns[v], sums[r][v]);
      }
      left += depth_stride;
      right += width;
    } while (right != end);

    const std::int64_t result_width = product.result.width;
    float* result = product.result.values + row * result_width + column;
    if (const float* factors = product.old_factors) {
      HWY_UNROLL(24)
      for (int i = 0; i < kRows * kVectors; ++i) {
        F32s& sum = sums[i / kVectors][i % kVectors];
        const std::int64_t lane = i % kVectors * kLanes;
        sum = hn::MulAdd(hn::Load(kF32, result + i / kVectors * result_width + lane),
                         hn::Load(kF32, factors + column + lane), sum);
      }
    }
    HWY_UNROLL(24)
    for (int i = 0; i < kRows * kVectors; ++i)
      hn::Store(sums[i / kVectors][i % kVectors], kF32,
                result + i / kVectors * result_width + i % kVectors * kLanes);
  }
}

template <int... kIndex>
constexpr auto tile_table(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{multiply_tiles<kIndex / kTileVectors + 1, kIndex % kTileVectors + 1>...};
}

/// Neither matrix is empty.
inline void multiply(const FloatProduct& product) {
  static constexpr auto kTiles = tile_table(std::make_integer_sequence<int, kTileRows * kTileVectors>());
  const std::int64_t rows = product.result.rows;
  // The tiles get nearly equal heights, since one with few rows cannot keep the multipliers busy.
  const std::int64_t tiles = divide_up(rows, kTileRows);
  const std::int64_t low = rows / tiles;
  const std::int64_t taller_rows = rows % tiles * (low + 1);
  for (std::int64_t column = 0; column < product.right.width; column += kTileVectors * kLanes) {
    const std::int64_t vectors =
        std::min<std::int64_t>(kTileVectors, (product.right.width - column) / kLanes);
    if (taller_rows > 0) kTiles[low * kTileVectors + vectors - 1](product, {0, taller_rows}, column);
    kTiles[(low - 1) * kTileVectors + vectors - 1](product, {taller_rows, rows}, column);
  }
}

inline void multiply_widened(own::Arithmetic /*arithmetic*/, const own::GemmBlock& block) {
  constexpr int kVectors = own::kPanelColumns / kLanes;
  for (std::int64_t panel = 0; panel < block.panels; ++panel) {
    for (std::int64_t row = 0; row < std::ssize(block.rows); ++row) {
      I32s sums[kVectors];
      HWY_UNROLL(4)
      for (I32s& sum : sums) sum = hn::Zero(kI32);
      for (std::int64_t step = 0; step < block.steps_per_run; ++step) {
        std::int32_t pair = 0;
        std::memcpy(&pair, block.rows[row] + step * own::kStepBytes, sizeof pair);
        const auto* weights = reinterpret_cast<const std::int16_t*>(
            block.weights + panel * block.panel_stride + step * block.step_stride);
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v) {
          sums[v] += hn::WidenMulPairwiseAdd(kI32, hn::BitCast(kI16, hn::Set(kI32, pair)),
                                             hn::LoadU(kI16, weights + 2 * v * kLanes));
        }
      }
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v)
        hn::Store(sums[v], kI32,
                  block.sums + row * block.sums_stride + panel * own::kPanelColumns + v * kLanes);
    }
  }
}

inline void add_sums(const std::int32_t* addends, std::int32_t* sums, std::int64_t count) {
  for (std::int64_t i = 0; i < count; i += kLanes)
    hn::Store(hn::Load(kI32, sums + i) + hn::Load(kI32, addends + i), kI32, sums + i);
}

}  // namespace blocq::HWY_NAMESPACE::attention
HWY_AFTER_NAMESPACE();

#endif

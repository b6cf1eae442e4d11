#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "base/memory.h"
#include "base/parallel.h"
#include "runtime/micro/x86/one_target.h"

// What the matrix products share around their inner loops.
HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {

inline constexpr int kPanelVectors = own::kPanelColumns / kLanes;
inline constexpr std::int64_t kPrefetchesPerTurn = 2;
/// Whether stores can be masked by byte. If not, a tile stores only whole vectors.
inline constexpr bool kHasByteMasks = HWY_TARGET <= HWY_AVX3;

alignas(64) inline constexpr std::array<std::int16_t, 2 * kLanes> kOnes = [] {
  std::array<std::int16_t, 2 * kLanes> ones{};
  ones.fill(1);
  return ones;
}();

/// The vectors of a block's columns from one panel on.
HWY_INLINE std::int64_t vectors_from(const own::GemmBlock& block, std::int64_t panel) {
  return (block.panels - panel) * kPanelVectors - (block.ends_in_half_panel ? kPanelVectors / 2 : 0);
}

/// Spreads the fetching of GemmBlock::upcoming over the turns of the inner loops. A turn is one iteration
/// after unrolling.
struct Prefetcher {
  Prefetcher(const own::GemmBlock& block, std::int64_t tiles, std::int64_t steps_per_turn)
      : next(block.weights) {
    if (block.upcoming.empty()) return;
    const std::int64_t steps = tiles * std::ssize(block.run_offsets) * block.steps_per_run;
    next = block.upcoming.data();
    stride = std::min<std::int64_t>(
        std::ssize(block.upcoming) * steps_per_turn / (steps * kPrefetchesPerTurn), kCacheLine);
  }

  HWY_INLINE void fetch(std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i) __builtin_prefetch(next + i * stride, 0, 2);
    next += count * stride;
  }

  const std::byte* next;
  std::int64_t stride = 0;
};

HWY_INLINE I32s broadcast_step(const std::byte* data) {
  std::int32_t four_bytes = 0;
  std::memcpy(&four_bytes, data, sizeof four_bytes);
  return hn::Set(kI32, four_bytes);
}

template <class D>
HWY_INLINE hn::Vec<D> load_columns(D tag, const std::uint8_t* from, [[maybe_unused]] std::int64_t count) {
  return kHasByteMasks ? hn::LoadN(tag, from, count) : hn::LoadU(tag, from);
}

template <class V>
HWY_INLINE void store_columns(V bytes, std::uint8_t* to, [[maybe_unused]] std::int64_t count) {
  kHasByteMasks ? hn::StoreN(bytes, hn::DFromV<V>(), to, count) : hn::StoreU(bytes, hn::DFromV<V>(), to);
}

template <int kIndex, class V>
HWY_INLINE auto quarter(V bytes) {
  if constexpr (kLanes == 16) {
    return hn::ExtractBlock<kIndex>(bytes);
  } else if constexpr (kIndex % 2 == 0) {
    return hn::LowerHalf(hn::ExtractBlock<kIndex / 2>(bytes));
  } else {
    return hn::UpperHalf(hn::Half<hn::Half<hn::DFromV<V>>>(), hn::ExtractBlock<kIndex / 2>(bytes));
  }
}

template <bool kResidual, int kRows, int kVectors>
HWY_INLINE void store_bytes(const I32s (&sums)[kRows][kVectors], const own::ByteOutput& __restrict bytes,
                            std::int64_t row, std::int64_t column) {
  const BytePacker pack(bytes.requantization.output);
  const std::int64_t columns = bytes.columns - column;
  const std::int64_t stride = bytes.output_stride;
  std::uint8_t* output = bytes.output + row * stride + column;
  const auto steps = [&](int r, int v) HWY_ATTR {
    r = std::min(r, kRows - 1);
    const std::int64_t at = column + v * kLanes;
    F32s y = hn::MulAdd(hn::ConvertTo(kF32, sums[r][v]), hn::Load(kF32, &bytes.scales[at]),
                        hn::Load(kF32, &bytes.biases[at]));
    if constexpr (kResidual) {
      const std::uint8_t* from = bytes.residual + (row + r) * bytes.residual_stride + at;
      y = add_residual(bytes.requantization, y,
                       v + 1 < kVectors ? hn::LoadU(kQuarterU8, from)
                                        : load_columns(kQuarterU8, from, columns - v * kLanes));
    }
    return hn::Min(y, hn::Set(kF32, bytes.requantization.highest));
  };
  // Four vectors are packed at a time, so a narrow tile packs several rows together.
  if constexpr (kVectors > 2) {
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) {
      const F32s third = steps(r, 2);
      store_columns(pack(steps(r, 0), steps(r, 1), third, kVectors == 4 ? steps(r, kVectors - 1) : third),
                    output + r * stride, columns);
    }
  } else if constexpr (kVectors == 2) {
    const hn::Half<decltype(kU8)> half;
    // All rows are computed before any is stored. A store might alias the loads, and would keep the rows'
    // instructions from overlapping.
    F32s values[kRows + 1][2];
    HWY_UNROLL(7)
    for (int r = 0; r <= kRows; ++r) {
      values[r][0] = steps(r, 0);
      values[r][1] = steps(r, 1);
    }
    U8s packed[kRows];
    HWY_UNROLL(3)
    for (int r = 0; r < kRows; r += 2)
      packed[r] = pack(values[r][0], values[r][1], values[r + 1][0], values[r + 1][1]);
    HWY_UNROLL(3)
    for (int r = 0; r < kRows; r += 2) {
      store_columns(hn::LowerHalf(half, packed[r]), output + r * stride, columns);
      if (r + 1 < kRows) store_columns(hn::UpperHalf(half, packed[r]), output + (r + 1) * stride, columns);
    }
  } else {
    HWY_UNROLL(2)
    for (int r = 0; r < kRows; r += 4) {
      const U8s packed = pack(steps(r, 0), steps(r + 1, 0), steps(r + 2, 0), steps(r + 3, 0));
      store_columns(quarter<0>(packed), output + r * stride, columns);
      if (r + 1 < kRows) store_columns(quarter<1>(packed), output + (r + 1) * stride, columns);
      if (r + 2 < kRows) store_columns(quarter<2>(packed), output + (r + 2) * stride, columns);
      if (r + 3 < kRows) store_columns(quarter<3>(packed), output + (r + 3) * stride, columns);
    }
  }
}

/// What a tile stores. Each case is compiled by itself, since GCC spills the sums if the choice is made at
/// run time.
enum class Product : std::uint8_t { Sums, Bytes, BytesWithResidual };

/// Calls `visit` with the block's Product as a constant.
template <class Visit>
void visit_product(const own::GemmBlock& block, const Visit& visit) {
  if (!block.bytes) return visit(std::integral_constant<Product, Product::Sums>());
  if (!block.bytes->residual) return visit(std::integral_constant<Product, Product::Bytes>());
  visit(std::integral_constant<Product, Product::BytesWithResidual>());
}

/// Starts and stores the sums of the tiles whose columns begin at one panel.
template <Product kProduct>
class TileOutput {
 public:
  HWY_INLINE TileOutput(const own::GemmBlock& block, std::int64_t panel)
      : block_(block), column_(panel * own::kPanelColumns) {}

  template <int kRows, int kVectors>
  HWY_INLINE void start(I32s (&sums)[kRows][kVectors]) const {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const I32s offset = kBytes ? hn::Load(kI32, &bytes().offsets[column_ + v * kLanes]) : hn::Zero(kI32);
      HWY_UNROLL(6)
      for (int r = 0; r < kRows; ++r) sums[r][v] = offset;
    }
  }

  template <int kRows, int kVectors>
  HWY_INLINE void store(const I32s (&sums)[kRows][kVectors], std::int64_t row) const {
    if constexpr (kBytes) {
      store_bytes<kProduct == Product::BytesWithResidual>(sums, bytes(), row, column_);
    } else {
      const std::int64_t stride = block_.sums_stride;
      std::int32_t* output = block_.sums + row * stride + column_;
      HWY_UNROLL(6)
      for (int r = 0; r < kRows; ++r) {
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v) hn::Store(sums[r][v], kI32, output + r * stride + v * kLanes);
      }
    }
  }

 private:
  static constexpr bool kBytes = kProduct != Product::Sums;

  // Goes through hidden() for each tile. GCC would otherwise keep the scales and biases in registers, and
  // spill the sums instead.
  HWY_INLINE const own::ByteOutput& bytes() const { return *hidden(block_.bytes); }

  const own::GemmBlock& block_;
  std::int64_t column_;
};

}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

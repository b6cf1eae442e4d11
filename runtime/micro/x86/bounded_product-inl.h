#pragma once

#include <algorithm>
#include <utility>

#include "runtime/micro/x86/avx2_whole_stretch-inl.h"
#include "runtime/micro/x86/tile-inl.h"

// Microkernel::multiply for Arithmetic::BoundedPairs, with AVX2 or AVX-512.
HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE::bounded {

using own::GemmBlock;
using own::kBoundedTileRows;
using own::Summing;

/// A tile's 16-bit lanes take 12 of 16 registers, or 24 of 32.
inline constexpr int kTilePanels = kLanes == 16 ? 4 : 1;
inline constexpr int kTileVectors = kTilePanels * kPanelVectors;

// One row's step, into 32-bit lanes if `kWidens` and otherwise into 16-bit ones, which wrap so that only
// their totals have to fit.
template <bool kCentred, bool kWidens, int kVectors>
HWY_INLINE void accumulate_row(I32s (&lanes)[kVectors], I32s row, const I32s (&columns)[kVectors]) {
  decltype(row.raw) products;
  if constexpr (kLanes == 8 && kVectors == 2) {
    // This tile takes every register, and GCC spills unless the step is one statement.
    asm(R"(
    .if %c[centred]
      vpmaddubsw %[row], %[column0], %[products]
      vpmaddubsw %[row], %[column1], %[row]
    .else
      vpmaddubsw %[column0], %[row], %[products]
      vpmaddubsw %[column1], %[row], %[row]
    .endif
    .if %c[widens]
      vpmaddwd %[ones], %[products], %[products]
      vpmaddwd %[ones], %[row], %[row]
      vpaddd %[products], %[lane0], %[lane0]
      vpaddd %[row], %[lane1], %[lane1]
    .else
      vpaddw %[products], %[lane0], %[lane0]
      vpaddw %[row], %[lane1], %[lane1]
    .endif)"
        : [lane0] "+x"(lanes[0].raw), [lane1] "+x"(lanes[1].raw), [products] "=&x"(products),
          [row] "+x"(row.raw)
        : [column0] "x"(columns[0].raw), [column1] "x"(columns[1].raw), [ones] "m"(kOnes),
          [centred] "i"(int{kCentred}), [widens] "i"(int{kWidens}));
  } else {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      asm(R"(
      vpmaddubsw %[s8], %[u8], %[products]
      .if %c[widens]
        vpmaddwd %[ones], %[products], %[products]
        vpaddd %[products], %[lane], %[lane]
      .else
        vpaddw %[products], %[lane], %[lane]
      .endif)"
          : [lane] "+v"(lanes[v].raw), [products] "=&v"(products)
          : [u8] "v"(kCentred ? columns[v].raw : row.raw), [s8] "v"(kCentred ? row.raw : columns[v].raw),
            [ones] "m"(kOnes), [widens] "i"(int{kWidens}));
    }
  }
}

/// Where a tile's weights lie. Strides are in bytes.
struct TileWeights {
  const std::byte* first;
  std::int64_t step_stride;
  std::int64_t panel_stride;

  const std::byte* of(const own::Stretch& stretch) const {
    return first + stretch.first_burst * own::kBurstSteps * step_stride;
  }
};

template <bool kCentred, Summing kSumming, int kRows, int kVectors>
HWY_INLINE void add_stretch(std::int32_t* sums, const own::Stretch& stretch, TileWeights tile,
                            Prefetcher& prefetcher) {
  constexpr bool kWidens = kSumming == Summing::Pairs;
  I32s lanes[kRows][kVectors];
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r) {
    // Each vector is loaded by itself. If they were copies of one load, GCC would need one more register.
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v)
      lanes[r][v] = kCentred ? hn::Set(kI32, hidden(&stretch)->starts[own::start_index(r)]) : hn::Zero(kI32);
  }
  const std::int64_t vector_stride = kPanelVectors == 1 ? tile.panel_stride : std::int64_t{sizeof(I32s)};
  const auto add_step = [&](const std::byte* weights, const std::byte* data) HWY_ATTR {
    I32s columns[kVectors];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v)
      columns[v] = hn::LoadU(kI32, reinterpret_cast<const std::int32_t*>(weights + v * vector_stride));
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) {
      const std::int64_t offset =
          kSumming == Summing::HighDigits ? own::start_index(r) * own::kStepBytes : own::burst_offset(r);
      accumulate_row<kCentred, kWidens>(lanes[r], broadcast_step(data + offset), columns);
    }
  };
  const std::byte* data = stretch.data;
  if constexpr (kSumming == Summing::HighDigits) {
    const std::byte* end = data + stretch.count * sizeof(own::HighStep);
    do {
      const std::int32_t step =
          reinterpret_cast<const own::HighStep*>(data)->words[own::HighStep::kNumberIndex];
      add_step(tile.first + step * tile.step_stride, data);
      data += sizeof(own::HighStep);
    } while (data != end);
  } else {
    const std::byte* weights = tile.of(stretch);
    const std::byte* end = data + stretch.count * own::kTileBurstBytes;
    do {
      HWY_UNROLL(4)
      for (int step = 0; step < own::kBurstSteps; ++step, weights += tile.step_stride) {
        add_step(weights, data + step * own::kStepBytes);
        if (step < kTilePanels) prefetcher.fetch(kPrefetchesPerTurn);
      }
      data += own::kTileBurstBytes;
    } while (data != end);
  }
  const I16s factors = hn::Set(kI16, kSumming == Summing::HighDigits ? 16 : 1);
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      std::int32_t* sum = sums + (kVectors * r + v) * kLanes;
      const I32s wide =
          kWidens ? lanes[r][v] : hn::WidenMulPairwiseAdd(kI32, hn::BitCast(kI16, lanes[r][v]), factors);
      hn::Store(hn::Load(kI32, sum) + wide, kI32, sum);
    }
  }
}

// The registers go to the 16-bit lanes, so the sums stay in memory.
template <bool kCentred, int kRows, int kVectors>
HWY_FLATTEN HWY_NOINLINE Prefetcher add_stretches(std::int32_t* sums, own::BoundedTile stretches,
                                                  const TileWeights& weights, Prefetcher prefetcher) {
  for (const own::Stretch& stretch : stretches) {
    if (HWY_LIKELY(stretch.summing == Summing::Whole)) {
      if constexpr (kLanes == 8 && kVectors == 2) {
        add_whole_stretch<kCentred, kRows>(sums, stretch, weights.of(stretch), weights.step_stride,
                                           prefetcher);
      } else {
        add_stretch<kCentred, Summing::Whole, kRows, kVectors>(sums, stretch, weights, prefetcher);
      }
    } else if (stretch.summing == Summing::Pairs) {
      add_stretch<kCentred, Summing::Pairs, kRows, kVectors>(sums, stretch, weights, prefetcher);
    } else {
      add_stretch<kCentred, Summing::HighDigits, kRows, kVectors>(sums, stretch, weights, prefetcher);
    }
  }
  return prefetcher;
}

// Multiplies tiles of one size, one below the other.
template <Product kProduct, int kRows, int kVectors>
Prefetcher multiply_tiles(const GemmBlock& __restrict block, Range rows, std::int64_t panel,
                          Prefetcher prefetcher) {
  const TileOutput<kProduct> output(block, panel);
  const TileWeights weights{block.weights + panel * block.panel_stride, block.step_stride,
                            block.panel_stride};
  const auto add =
      block.centred ? add_stretches<true, kRows, kVectors> : add_stretches<false, kRows, kVectors>;
  for (std::int64_t row = rows.begin; row < rows.end; row += kRows) {
    I32s sums[kRows][kVectors];
    output.start(sums);
    prefetcher = add(reinterpret_cast<std::int32_t*>(sums), block.bounded_tiles[row / kBoundedTileRows],
                     weights, prefetcher);
    output.store(sums, row);
  }
  return prefetcher;
}

template <Product kProduct, int... kIndex>
constexpr auto tile_table(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{multiply_tiles<kProduct, kIndex / kTileVectors + 1, kIndex % kTileVectors + 1>...};
}

template <Product kProduct>
void multiply_panels(const GemmBlock& block) {
  static constexpr auto kTiles =
      tile_table<kProduct>(std::make_integer_sequence<int, kBoundedTileRows * kTileVectors>());
  const std::int64_t rows = std::ssize(block.rows);
  const std::int64_t last_rows = rows % kBoundedTileRows;
  Prefetcher prefetcher(block, divide_up(rows, kBoundedTileRows) * divide_up(block.panels, kTilePanels),
                        own::kBurstSteps / kTilePanels);
  for (std::int64_t panel = 0; panel < block.panels; panel += kTilePanels) {
    const std::int64_t vectors = std::min<std::int64_t>(kTileVectors, vectors_from(block, panel));
    const auto tiles_of = [&](std::int64_t height) {
      return kTiles[(height - 1) * kTileVectors + vectors - 1];
    };
    prefetcher = tiles_of(kBoundedTileRows)(block, {0, rows - last_rows}, panel, prefetcher);
    if (last_rows > 0) prefetcher = tiles_of(last_rows)(block, {rows - last_rows, rows}, panel, prefetcher);
  }
}

inline void multiply_block(const GemmBlock& block) {
  visit_product(block, [&](auto product) HWY_ATTR { multiply_panels<product.value>(block); });
}

}  // namespace blocq::HWY_NAMESPACE::bounded
HWY_AFTER_NAMESPACE();

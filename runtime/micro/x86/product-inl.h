#pragma once

#include <algorithm>
#include <utility>

#include "runtime/micro/x86/tile-inl.h"

// The matrix product under the direct and Winograd drivers. describe-inl.h says what `Instructions` has.
HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {

using own::Arithmetic;
using own::GemmBlock;

/// One step of a tile's row.
template <class Instructions, Arithmetic kArithmetic, int kVectors>
HWY_INLINE void accumulate_row(I32s (&sums)[kVectors], I32s data, const I32s (&weights)[kVectors]) {
  if constexpr (kArithmetic == Arithmetic::Widened &&
                requires { Instructions::accumulate_widened_row(sums, data, weights); }) {
    Instructions::accumulate_widened_row(sums, data, weights);
  } else {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v)
      Instructions::template accumulate<kArithmetic>(sums[v], data, weights[v]);
  }
}

template <class Instructions, Arithmetic kArithmetic, int kRows, int kVectors>
HWY_INLINE void step(I32s (&sums)[kRows][kVectors], const std::byte* const (&rows)[kRows],
                     std::int64_t offset, const std::byte* weights, std::int64_t vector_stride) {
  I32s columns[kVectors];
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v)
    columns[v] = hn::LoadU(kI32, reinterpret_cast<const std::int32_t*>(weights + v * vector_stride));
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r) {
    const I32s data = broadcast_step(rows[r] + offset);
    accumulate_row<Instructions, kArithmetic>(sums[r], data, columns);
  }
}

/// An extra step's weights. They cover half a panel, so with AVX-512 the vector's other half is zero.
template <class D = decltype(kI16)>
HWY_INLINE I32s load_outliers(const own::ExtraStep& extra, [[maybe_unused]] int half) {
  if constexpr (kLanes == own::kHalfPanelColumns) {
    return hn::BitCast(kI32, hn::LoadU(D(), extra.weights.data()));
  } else {
    const hn::Half<D> tag;
    const auto weights = hn::LoadU(tag, extra.weights.data());
    return hn::BitCast(
        kI32, half == 0 ? hn::ZeroExtendVector(D(), weights) : hn::Combine(D(), weights, hn::Zero(tag)));
  }
}

template <class Instructions, Arithmetic kArithmetic, int kRows, int kVectors>
HWY_INLINE void add_products(I32s (&sums)[kRows][kVectors], const GemmBlock& block, std::int64_t first_row,
                             std::int64_t panel, Prefetcher& prefetcher) {
  constexpr std::int64_t kStepsPerTurn = Instructions::kStepsPerTurn;
  const std::byte* rows[kRows];
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r) rows[r] = block.rows[first_row + r];
  const std::int64_t vector_stride = kPanelVectors == 1 ? block.panel_stride : std::int64_t{sizeof(I32s)};
  const std::int64_t step_stride = block.step_stride;
  const std::byte* weights = block.weights + panel * block.panel_stride;
  // Narrow tiles are bound by their loads, so they prefetch less.
  constexpr std::int64_t kPrefetches =
      std::min<std::int64_t>(kPrefetchesPerTurn, kStepsPerTurn * kVectors / 2);
  const std::int64_t* run = block.run_offsets.data();
  do {
    std::int64_t offset = *run;
    const std::int64_t end = offset + block.steps_per_run * own::kStepBytes;
    for (const std::int64_t last_turn = end - kStepsPerTurn * own::kStepBytes; offset <= last_turn;
         offset += kStepsPerTurn * own::kStepBytes) {
      HWY_UNROLL(4)
      for (std::int64_t i = 0; i < kStepsPerTurn; ++i, weights += step_stride)
        step<Instructions, kArithmetic>(sums, rows, offset + i * own::kStepBytes, weights, vector_stride);
      prefetcher.fetch(kPrefetches);
    }
    if constexpr (kStepsPerTurn > 1) {
      for (; offset != end; offset += own::kStepBytes, weights += step_stride)
        step<Instructions, kArithmetic>(sums, rows, offset, weights, vector_stride);
    }
  } while (++run != block.run_offsets.data() + block.run_offsets.size());
  if constexpr (kArithmetic == Arithmetic::SplitPairs) {
    constexpr int kVectorHalves = kLanes / own::kHalfPanelColumns;
    HWY_UNROLL(8)
    for (int half = 0; half < kVectors * kVectorHalves; ++half) {
      for (const own::ExtraStep& extra : block.extra_steps[2 * panel + half]) {
        const std::int64_t offset = block.run_offsets[extra.run] + extra.step * own::kStepBytes;
        const I32s outliers = load_outliers(extra, half % 2);
        HWY_UNROLL(6)
        for (int r = 0; r < kRows; ++r) {
          const auto second_of_each_pair = hn::ShiftRight<8>(
              hn::BitCast(hn::ScalableTag<std::uint16_t>(), broadcast_step(rows[r] + offset)));
          Instructions::template accumulate<Arithmetic::Widened>(
              sums[r][half / kVectorHalves], hn::BitCast(kI32, second_of_each_pair), outliers);
        }
      }
    }
  }
}

/// Whether the rows are one run of whole turns, and the panels' steps adjacent, as in Winograd's products.
template <class Instructions>
bool is_plain(const GemmBlock& block) {
  return block.run_offsets.size() == 1 && block.run_offsets[0] == 0 &&
         block.steps_per_run % Instructions::kStepsPerTurn == 0 && block.step_stride == own::kPanelStepBytes;
}

/// add_products() as a single loop, for one panel of a block that is_plain(). With 16 registers, GCC copies
/// all the sums between the nested loops of the general version.
template <class Instructions, Arithmetic kArithmetic, int kRows, int kVectors>
HWY_INLINE void add_plain_products(I32s (&sums)[kRows][kVectors], const GemmBlock& block,
                                   std::int64_t first_row, std::int64_t panel, Prefetcher& prefetcher) {
  const std::byte* rows[kRows];
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r) rows[r] = block.rows[first_row + r];
  const std::byte* weights = block.weights + panel * block.panel_stride;
  std::int64_t offset = 0;
  const std::int64_t end = block.steps_per_run * own::kStepBytes;
  do {
    HWY_UNROLL(4)
    for (std::int64_t i = 0; i < Instructions::kStepsPerTurn;
         ++i, weights += own::kPanelStepBytes, offset += own::kStepBytes)
      step<Instructions, kArithmetic>(sums, rows, offset, weights, sizeof(I32s));
    prefetcher.fetch(kPrefetchesPerTurn);
  } while (offset != end);
}

// Multiplies tiles of one size, one below the other.
template <class Instructions, Arithmetic kArithmetic, Product kProduct, int kRows, int kVectors,
          bool kPlain = false>
HWY_NOINLINE Prefetcher multiply_tiles(const GemmBlock& __restrict block, Range rows, std::int64_t panel,
                                       Prefetcher prefetcher) {
  if constexpr (!kPlain && kPanelVectors == 2 && kVectors == 2 && kArithmetic == Arithmetic::Widened &&
                kProduct == Product::Sums) {
    if (is_plain<Instructions>(block))
      return multiply_tiles<Instructions, kArithmetic, kProduct, kRows, kVectors, true>(block, rows, panel,
                                                                                        prefetcher);
  }
  const TileOutput<kProduct> output(block, panel);
  for (std::int64_t row = rows.begin; row < rows.end; row += kRows) {
    I32s sums[kRows][kVectors];
    output.start(sums);
    if constexpr (kPlain) {
      add_plain_products<Instructions, kArithmetic>(sums, block, row, panel, prefetcher);
    } else {
      add_products<Instructions, kArithmetic>(sums, block, row, panel, prefetcher);
    }
    output.store(sums, row);
  }
  return prefetcher;
}

template <class Instructions, Arithmetic kArithmetic, Product kProduct, int... kIndex>
constexpr auto tile_table(std::integer_sequence<int, kIndex...> /*indices*/) {
  constexpr int kWidths = Instructions::kTilePanels * kPanelVectors;
  return std::array{
      multiply_tiles<Instructions, kArithmetic, kProduct, kIndex / kWidths + 1, kIndex % kWidths + 1>...};
}

template <class Instructions, Arithmetic kArithmetic, Product kProduct>
void multiply_panels(const GemmBlock& block) {
  constexpr int kTileRows = Instructions::tile_rows(kArithmetic);
  constexpr int kTilePanels = Instructions::kTilePanels;
  constexpr int kTileVectors = kTilePanels * kPanelVectors;
  static constexpr auto kTiles = tile_table<Instructions, kArithmetic, kProduct>(
      std::make_integer_sequence<int, kTileRows * kTileVectors>());
  const std::int64_t rows = std::ssize(block.rows);
  const std::int64_t tiles = divide_up(rows, kTileRows);
  Prefetcher prefetcher(block, tiles * divide_up(block.panels, kTilePanels), Instructions::kStepsPerTurn);
  // The tiles get nearly equal heights, since one with few rows cannot keep the multipliers busy.
  const std::int64_t low = rows / tiles;
  const std::int64_t taller_rows = rows % tiles * (low + 1);
  for (std::int64_t panel = 0; panel < block.panels; panel += kTilePanels) {
    const std::int64_t panels = std::min<std::int64_t>(kTilePanels, block.panels - panel);
    if constexpr (kArithmetic == Arithmetic::SplitPairs) {
      // The extra steps are needed as soon as the first tile's ordinary steps are done.
      for (const std::span<const own::ExtraStep> list :
           std::span(block.extra_steps + 2 * panel, 2 * panels)) {
        for (const own::ExtraStep& extra : list) __builtin_prefetch(&extra);
      }
    }
    const std::int64_t vectors = std::min<std::int64_t>(kTileVectors, vectors_from(block, panel));
    const auto tiles_of = [&](std::int64_t height) {
      return kTiles[(height - 1) * kTileVectors + vectors - 1];
    };
    if (taller_rows > 0) prefetcher = tiles_of(low + 1)(block, {0, taller_rows}, panel, prefetcher);
    prefetcher = tiles_of(low)(block, {taller_rows, rows}, panel, prefetcher);
  }
}

template <class Instructions>
void multiply_block(Arithmetic arithmetic, const GemmBlock& block) {
  visit_product(block, [&](auto product) HWY_ATTR {
    // With VNNI only the Winograd driver widens, and it needs the sums.
    constexpr Product kOfWidened =
        Instructions::kByteArithmetic == Arithmetic::Quads ? Product::Sums : product.value;
    (arithmetic == Arithmetic::Widened
         ? multiply_panels<Instructions, Arithmetic::Widened, kOfWidened>
         : multiply_panels<Instructions, Instructions::kByteArithmetic, product.value>)(block);
  });
}

inline void sum_rows(const GemmBlock& block, std::int64_t run_bytes, std::uint8_t centre,
                     std::int32_t* sums) {
  const hn::ScalableTag<std::uint64_t> u64;
  for (const std::byte* row : block.rows) {
    auto total = hn::Zero(u64);
    for (const std::int64_t offset : block.run_offsets) {
      const auto* run = reinterpret_cast<const std::uint8_t*>(row + offset);
      for (std::int64_t i = 0; i < run_bytes; i += 4 * kLanes)
        total = hn::Add(total, hn::SumsOf8(load_up_to(kU8, run + i, run_bytes - i)));
    }
    *sums++ =
        static_cast<std::int32_t>(hn::ReduceSum(u64, total) - centre * run_bytes * block.run_offsets.size());
  }
}

inline void widen(const std::uint8_t* input, std::int64_t count, std::uint8_t zero_point,
                  std::int16_t* output) {
  const hn::Half<decltype(kU8)> half_u8;
  for (std::int64_t i = 0; i < count; i += 2 * kLanes) {
    const I16s widened = hn::PromoteTo(kI16, load_up_to(half_u8, input + i, count - i));
    store_up_to(hn::Sub(widened, hn::Set(kI16, zero_point)), kI16, output + i, count - i);
  }
}

}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

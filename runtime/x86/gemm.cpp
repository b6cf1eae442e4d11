#include "runtime/x86/gemm.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/x86/gemm.cpp"
#include <hwy/foreach_target.h>

#include "runtime/x86/arithmetic-inl.h"

#if BLOCQ_X86_PASS
HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {
namespace {

using x86::Arithmetic;
using x86::GemmBlock;

constexpr int kPanelVectors = x86::kPanelColumns / kLanes;
// A tile's sums stay in registers: 6 x 4 of AVX-512's 32, and 6 x 2 of AVX2's 16, or 5 x 2 beside a vector of
// ones.
constexpr int kTilePanels = HWY_TARGET == HWY_AVX2 ? 1 : x86::kBlockPanels;
template <Arithmetic kArithmetic>
constexpr int kTileRows = kArithmetic == Arithmetic::SplitPairs ? 5 : 6;
// Per step. AVX2 takes four times as many steps over a block.
constexpr std::int64_t kPrefetches = HWY_TARGET == HWY_AVX2 ? 1 : 2;

struct Prefetcher {
  const std::byte* next;
  std::int64_t stride;
};

template <Arithmetic kArithmetic, int kRows, int kVectors>
HWY_INLINE void step(I32s (&sums)[kRows][kVectors], const std::byte* const (&rows)[kRows],
                     std::int64_t offset, const std::byte* weights, std::int64_t vector_stride) {
  I32s columns[kVectors];
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v)
    columns[v] = hn::LoadU(kI32, reinterpret_cast<const std::int32_t*>(weights + v * vector_stride));
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r) {
    std::int32_t four_bytes = 0;
    std::memcpy(&four_bytes, rows[r] + offset, sizeof four_bytes);
    const I32s data = hn::Set(kI32, four_bytes);
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) accumulate<kArithmetic>(sums[r][v], data, columns[v]);
  }
}

template <Arithmetic kArithmetic, int kRows, int kPanels>
void multiply_tile(const GemmBlock& block, std::int64_t first_row, std::int64_t panel,
                   Prefetcher& prefetcher) {
  constexpr int kVectors = kPanels * kPanelVectors;
  I32s sums[kRows][kVectors];
  const std::byte* rows[kRows];
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r) {
    rows[r] = block.rows[first_row + r];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(kI32);
  }

  const std::int64_t vector_stride = kPanelVectors == 1 ? block.panel_stride : std::int64_t{sizeof(I32s)};
  const std::int64_t step_stride = block.step_stride;
  const std::int64_t prefetch_stride = prefetcher.stride;
  const std::byte* weights = block.weights + panel * block.panel_stride;
  const std::byte* upcoming = prefetcher.next;
  for (std::int64_t offset : block.run_offsets) {
    const std::int64_t end = offset + block.steps_per_run * x86::kStepBytes;
    do {
      step<kArithmetic>(sums, rows, offset, weights, vector_stride);
      for (std::int64_t i = 0; i < kPrefetches; ++i) __builtin_prefetch(upcoming + i * prefetch_stride, 0, 2);
      upcoming += kPrefetches * prefetch_stride;
      weights += step_stride;
      offset += x86::kStepBytes;
    } while (offset != end);
  }
  prefetcher.next = upcoming;
  if constexpr (kArithmetic == Arithmetic::SplitPairs) {
    for (const x86::ExtraStep& extra : block.extra_steps[panel]) {
      step<kArithmetic>(sums, rows, block.run_offsets[extra.run] + extra.step * x86::kStepBytes,
                        reinterpret_cast<const std::byte*>(extra.weights.data()), vector_stride);
    }
  }

  const std::int64_t stride = block.sums_stride;
  std::int32_t* output = block.sums + first_row * stride + panel * x86::kPanelColumns;
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) hn::Store(sums[r][v], kI32, output + r * stride + v * kLanes);
  }
}

template <Arithmetic kArithmetic, int... kIndex>
constexpr auto tile_table(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{multiply_tile<kArithmetic, kIndex / kTilePanels + 1, kIndex % kTilePanels + 1>...};
}

template <Arithmetic kArithmetic>
void multiply_tiles(const GemmBlock& block) {
  static constexpr auto kTiles =
      tile_table<kArithmetic>(std::make_integer_sequence<int, kTileRows<kArithmetic> * kTilePanels>());
  const std::int64_t rows = std::ssize(block.rows);
  const std::int64_t tiles = divide_up(rows, kTileRows<kArithmetic>);
  Prefetcher prefetcher{block.weights, 0};
  if (!block.upcoming.empty()) {
    const std::int64_t steps =
        tiles * divide_up(block.panels, kTilePanels) * std::ssize(block.run_offsets) * block.steps_per_run;
    prefetcher = {block.upcoming.data(),
                  std::min<std::int64_t>(std::ssize(block.upcoming) / (steps * kPrefetches), kCacheLine)};
  }
  // Tiles are made nearly equal, since a low one cannot keep the multipliers busy.
  const std::int64_t low = rows / tiles;
  const std::int64_t taller_tiles = rows % tiles;
  for (std::int64_t panel = 0; panel < block.panels; panel += kTilePanels) {
    const std::int64_t panels = std::min<std::int64_t>(kTilePanels, block.panels - panel);
    for (std::int64_t tile = 0, row = 0; tile < tiles; ++tile) {
      const std::int64_t height = low + (tile < taller_tiles ? 1 : 0);
      kTiles[(height - 1) * kTilePanels + panels - 1](block, row, panel, prefetcher);
      row += height;
    }
  }
}

}  // namespace

void multiply_block(Arithmetic arithmetic, const GemmBlock& block) {
  (arithmetic == Arithmetic::Widened ? multiply_tiles<Arithmetic::Widened>
                                     : multiply_tiles<kByteArithmetic>)(block);
}

void sum_row_bytes(const GemmBlock& block, std::int64_t run_bytes, std::int32_t* sums) {
  const hn::ScalableTag<std::uint64_t> u64;
  for (const std::byte* row : block.rows) {
    auto total = hn::Zero(u64);
    for (const std::int64_t offset : block.run_offsets) {
      const auto* run = reinterpret_cast<const std::uint8_t*>(row + offset);
      for (std::int64_t i = 0; i < run_bytes; i += 4 * kLanes)
        total = hn::Add(total, hn::SumsOf8(load_up_to(kU8, run + i, run_bytes - i)));
    }
    *sums++ = static_cast<std::int32_t>(hn::ReduceSum(u64, total));
  }
}

}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace blocq::x86 {

void multiply(VectorSet set, Arithmetic arithmetic, const GemmBlock& block) {
  BLOCQ_X86_DISPATCH(set, multiply_block)(arithmetic, block);
}

void sum_rows(VectorSet set, const GemmBlock& block, std::int64_t run_bytes, std::int32_t* sums) {
  BLOCQ_X86_DISPATCH(set, sum_row_bytes)(block, run_bytes, sums);
}

}  // namespace blocq::x86
#endif

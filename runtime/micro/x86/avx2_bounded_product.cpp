#define BLOCQ_VECTOR_TARGET HWY_AVX2
#include "runtime/micro/x86/one_target.h"

#include <utility>

#include "runtime/micro/x86/avx2.h"
#include "runtime/micro/x86/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {
namespace {

using own::GemmBlock;
using own::kBoundedTileRows;
using own::Summing;

alignas(32) constexpr std::array<std::int16_t, 16> kOnes = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};

// One row's step, into 32-bit lanes if `kWidens` and otherwise into 16-bit ones, which wrap so that only
// their totals have to fit. A tile takes every register, and GCC spills unless the step is one statement.
template <bool kCentred, bool kWidens>
HWY_INLINE void accumulate_row(I32s (&lanes)[2], I32s row, const I32s (&columns)[2]) {
  __m256i products;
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
      :
      [lane0] "+x"(lanes[0].raw), [lane1] "+x"(lanes[1].raw), [products] "=&x"(products), [row] "+x"(row.raw)
      : [column0] "x"(columns[0].raw), [column1] "x"(columns[1].raw), [ones] "m"(kOnes),
        [centred] "i"(int{kCentred}), [widens] "i"(int{kWidens}));
}

template <bool kCentred, bool kWidens, int kRows>
HWY_INLINE void add_stretch(std::int32_t* sums, const own::Stretch& stretch, const std::byte* weights,
                            std::int64_t step_stride, Prefetcher& prefetcher) {
  I32s lanes[kRows][2];
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r) {
    // Each lane is loaded apart: as copies of one another, they cost GCC a register.
    HWY_UNROLL(2)
    for (int v = 0; v < 2; ++v)
      lanes[r][v] = kCentred ? hn::Set(kI32, hidden(&stretch)->starts[own::start_index(r)]) : hn::Zero(kI32);
  }
  weights += stretch.first_burst * own::kBurstSteps * step_stride;
  const std::byte* data = stretch.data;
  const std::byte* end = data + stretch.bursts * own::kTileBurstBytes;
  do {
    HWY_UNROLL(4)
    for (int step = 0; step < own::kBurstSteps; ++step, weights += step_stride) {
      const auto* words = reinterpret_cast<const std::int32_t*>(weights);
      const I32s columns[2] = {hn::LoadU(kI32, words), hn::LoadU(kI32, words + kLanes)};
      HWY_UNROLL(6)
      for (int r = 0; r < kRows; ++r) {
        accumulate_row<kCentred, kWidens>(
            lanes[r], broadcast_step(data + own::burst_offset(r) + step * own::kStepBytes), columns);
      }
    }
    prefetcher.fetch(kPrefetchesPerTurn);
    data += own::kTileBurstBytes;
  } while (data != end);
  const I16s factors =
      hn::BitCast(kI16, hn::Set(kI32, stretch.summing == Summing::HighDigits ? 16 << 16 | 16 : 1 << 16 | 1));
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r) {
    HWY_UNROLL(2)
    for (int v = 0; v < 2; ++v) {
      std::int32_t* sum = sums + (2 * r + v) * kLanes;
      const I32s wide =
          kWidens ? lanes[r][v] : hn::WidenMulPairwiseAdd(kI32, hn::BitCast(kI16, lanes[r][v]), factors);
      hn::Store(hn::Load(kI32, sum) + wide, kI32, sum);
    }
  }
}

// Tiles of one size, one below the other.
template <bool kCentred, Product kProduct, int kRows>
Prefetcher multiply_tiles(const GemmBlock& __restrict block, Range rows, std::int64_t panel,
                          Prefetcher prefetcher) {
  const TileOutput<kProduct> output(block, panel);
  const std::byte* weights = block.weights + panel * block.panel_stride;
  const std::int64_t step_stride = block.step_stride;
  for (std::int64_t row = rows.begin; row < rows.end; row += kRows) {
    I32s sums[kRows][2];
    output.start(sums);
    // The registers go to the 16-bit lanes, so the sums must stay in memory.
    auto* in_memory = hidden(reinterpret_cast<std::int32_t*>(sums));
    for (const own::Stretch& stretch : block.bounded_tiles[row / kBoundedTileRows]) {
      if (stretch.summing == Summing::Pairs) {
        add_stretch<kCentred, true, kRows>(in_memory, stretch, weights, step_stride, prefetcher);
      } else {
        add_stretch<kCentred, false, kRows>(in_memory, stretch, weights, step_stride, prefetcher);
      }
    }
    output.store(sums, row);
  }
  return prefetcher;
}

template <bool kCentred, Product kProduct, int... kIndex>
constexpr auto tile_table(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{multiply_tiles<kCentred, kProduct, kIndex + 1>...};
}

template <bool kCentred, Product kProduct>
void multiply_panels(const GemmBlock& block) {
  static constexpr auto kTiles =
      tile_table<kCentred, kProduct>(std::make_integer_sequence<int, kBoundedTileRows>());
  const std::int64_t rows = std::ssize(block.rows);
  const std::int64_t last_rows = rows % kBoundedTileRows;
  Prefetcher prefetcher(block, divide_up(rows, kBoundedTileRows) * block.panels, own::kBurstSteps);
  for (std::int64_t panel = 0; panel < block.panels; ++panel) {
    prefetcher = kTiles.back()(block, {0, rows - last_rows}, panel, prefetcher);
    if (last_rows > 0) prefetcher = kTiles[last_rows - 1](block, {rows - last_rows, rows}, panel, prefetcher);
  }
}

}  // namespace
}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

void blocq::own::avx2::multiply_bounded(const GemmBlock& block) {
  N_AVX2::visit_product(block, [&](auto product) {
    (block.centred ? N_AVX2::multiply_panels<true, product.value>
                   : N_AVX2::multiply_panels<false, product.value>)(block);
  });
}

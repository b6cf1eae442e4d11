#include "simd/gemm.h"

#include <algorithm>
#include <array>

#include "simd/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::simd::HWY_NAMESPACE {
namespace {

// B is copied panel by panel into a buffer that stays in the first-level cache while the rows of A pass over
// it. Every tile sums an element in the same order, so results do not depend on which tile holds it.
constexpr int kTileVectors = 2;
constexpr int kTileRows = HWY_TARGET <= HWY_AVX3 ? 8 : HWY_TARGET == HWY_AVX2 ? 6 : 4;
constexpr std::int64_t kPanelColumns = kTileVectors * kLanes;
/// The same for every width of vector, since it decides where a sum is cut.
constexpr std::int64_t kPanelDepth = 128;
/// The parts of A and C that one pass touches fit the second-level cache.
constexpr std::int64_t kBlockRows = 240;
constexpr std::int64_t kBlockColumns = 256;
/// One row needs a wide tile to have enough independent sums.
constexpr int kRowVectors = 8;

/// Writes the first `part.n` sums of each row.
HWY_NOINLINE void finish_partial_tile(const Gemm& part, const float* sums, int rows, float* c) {
  for (int row = 0; row < rows; ++row, c += part.c_stride, sums += kPanelColumns) {
    for (std::int64_t i = 0; i < part.n; i += kLanes) {
      Vector result = load(sums + i) * splat(part.alpha);
      if (part.beta != 0)
        result = hn::MulAdd(hn::LoadN(kFloats, c + i, part.n - i), splat(part.beta), result);
      hn::StoreN(result, kFloats, c + i, part.n - i);
    }
  }
}

/// `Rows` rows from `first_row` on. Rows of B must be readable for `Vectors` whole vectors.
template <int Rows, int Vectors>
HWY_NOINLINE void multiply_tile(const Gemm& part, std::int64_t first_row) {
  std::array<Vector, std::size_t{Rows} * Vectors> sums;
#pragma GCC unroll 16
  for (Vector& sum : sums) sum = hn::Zero(kFloats);
  const float* a = part.a + first_row * part.a_stride;
  for (std::int64_t k = 0; k < part.k; ++k) {
    const float* b = part.b + k * part.b_stride;
#pragma GCC unroll 16
    for (int i = 0; i < Rows * Vectors; ++i) {
      sums[i] =
          hn::MulAdd(splat(a[i / Vectors * part.a_stride + k]), load(b + i % Vectors * kLanes), sums[i]);
    }
  }

  float* c = part.c + first_row * part.c_stride;
  if (part.n < Vectors * kLanes) {
    alignas(64) std::array<float, kLanes * Rows * Vectors> spilled;
#pragma GCC unroll 16
    for (int i = 0; i < Rows * Vectors; ++i) store(sums[i], &spilled[i * kLanes]);
    return finish_partial_tile(part, spilled.data(), Rows, c);
  }
  const std::int64_t c_stride = part.c_stride;
  const float beta = part.beta;
  if (part.alpha != 1) {
#pragma GCC unroll 16
    for (Vector& sum : sums) sum *= splat(part.alpha);
  }
#pragma GCC unroll 16
  for (int i = 0; i < Rows * Vectors; ++i) {
    float* target = c + i / Vectors * c_stride + i % Vectors * kLanes;
    store(beta == 0 ? sums[i] : hn::MulAdd(load(target), splat(beta), sums[i]), target);
  }
}

/// Copies B, padded with zeros, to `panel`.
void pack(const Gemm& part, float* panel) {
  if (part.n < kPanelColumns) std::fill_n(panel, part.k * kPanelColumns, 0.0F);
  if (part.b_transposed)
    return transpose(sizeof(float), part.n, part.k, part.b, part.b_stride, panel, kPanelColumns);
  for (std::int64_t k = 0; k < part.k; ++k) {
    transform(part.b + k * part.b_stride, panel + k * kPanelColumns, part.n,
              [](Vector x) HWY_ATTR { return x; });
  }
}

void multiply_panel(Gemm part) {
  alignas(64) std::array<float, kPanelDepth * kPanelColumns> panel;
  if (part.b_transposed || part.n < kPanelColumns || (part.m > kTileRows && part.b_stride != kPanelColumns)) {
    pack(part, panel.data());
    part.b = panel.data();
    part.b_stride = kPanelColumns;
  }
  std::int64_t row = 0;
  for (; row + kTileRows <= part.m; row += kTileRows) multiply_tile<kTileRows, kTileVectors>(part, row);
  for (; row + 4 <= part.m; row += 4) multiply_tile<4, kTileVectors>(part, row);
  for (; row + 2 <= part.m; row += 2) multiply_tile<2, kTileVectors>(part, row);
  if (row < part.m) multiply_tile<1, kTileVectors>(part, row);
}

/// The product for some columns of C, over one panel's depth from `k` on.
Gemm part_of(const Gemm& whole, std::int64_t column, std::int64_t columns, std::int64_t k) {
  Gemm part = whole;
  part.n = std::min(columns, whole.n - column);
  part.k = std::min(kPanelDepth, whole.k - k);
  part.a += k;
  part.b += whole.b_transposed ? column * whole.b_stride + k : k * whole.b_stride + column;
  part.c += column;
  if (k > 0) part.beta = 1;
  return part;
}

void multiply_block(const Gemm& block, std::int64_t begin, std::int64_t end) {
  constexpr std::int64_t kRowColumns = kRowVectors * kLanes;
  for (std::int64_t k = 0; k == 0 || k < block.k; k += kPanelDepth) {
    std::int64_t column = begin;
    for (; block.m == 1 && !block.b_transposed && column + kRowColumns <= end; column += kRowColumns) {
      multiply_tile<1, kRowVectors>(part_of(block, column, kRowColumns, k), 0);
    }
    for (; column < end; column += kPanelColumns) multiply_panel(part_of(block, column, kPanelColumns, k));
  }
}

void multiply(const Gemm& problem) {
  for (std::int64_t row = 0; row < problem.m; row += kBlockRows) {
    Gemm block = problem;
    block.m = std::min(kBlockRows, problem.m - row);
    block.a += row * problem.a_stride;
    block.c += row * problem.c_stride;
    for (std::int64_t column = 0; column < problem.n; column += kBlockColumns) {
      multiply_block(block, column, std::min(problem.n, column + kBlockColumns));
    }
  }
}

}  // namespace
}  // namespace blocq::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace blocq::simd {

HWY_EXPORT(multiply);

void gemm(const Gemm& problem) { HWY_DYNAMIC_DISPATCH(multiply)(problem); }

}  // namespace blocq::simd
#endif

#include "simd/columns.h"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/columns.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::simd::HWY_NAMESPACE {
namespace {

/// `lanes` may be less than kLanes only if kVectors is 1.
template <int kVectors>
HWY_INLINE void moments_of_vectors(const float* input, std::int64_t rows, std::int64_t stride,
                                   std::int64_t lanes, float* means, float* squares) {
  const auto at = [&](std::int64_t row, int v) HWY_ATTR {
    const float* from = input + row * stride + v * kLanes;
    return kVectors == 1 ? hn::LoadN(kFloats, from, lanes) : load(from);
  };
  std::array<Vector, kVectors> mean;
  std::array<Vector, kVectors> square;
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) mean[v] = square[v] = splat(0);
  for (std::int64_t row = 0; row < rows; ++row) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) mean[v] += at(row, v);
  }
  HWY_UNROLL(4)
  for (Vector& sum : mean) sum /= splat(static_cast<float>(rows));
  for (std::int64_t row = 0; row < rows; ++row) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const Vector distance = at(row, v) - mean[v];
      square[v] = hn::MulAdd(distance, distance, square[v]);
    }
  }
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) {
    hn::StoreN(mean[v], kFloats, means + v * kLanes, lanes);
    hn::StoreN(square[v], kFloats, squares + v * kLanes, lanes);
  }
}

void moments_of_columns(const float* input, std::int64_t rows, std::int64_t columns, float* means,
                        float* squares) {
  std::int64_t i = 0;
  for (; i + 4 * kLanes <= columns; i += 4 * kLanes)
    moments_of_vectors<4>(input + i, rows, columns, kLanes, means + i, squares + i);
  for (; i < columns; i += kLanes)
    moments_of_vectors<1>(input + i, rows, columns, columns - i, means + i, squares + i);
}

}  // namespace
}  // namespace blocq::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace blocq::simd {

HWY_EXPORT(moments_of_columns);

void column_moments(const float* input, std::int64_t rows, std::int64_t columns, float* means,
                    float* squares) {
  HWY_DYNAMIC_DISPATCH(moments_of_columns)(input, rows, columns, means, squares);
}

}  // namespace blocq::simd
#endif

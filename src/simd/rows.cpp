#include "simd/rows.h"

#include <algorithm>
#include <array>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::simd::HWY_NAMESPACE {
namespace {

/// A position in a row with a whole vector's worth of elements left.
struct Whole {
  std::int64_t index;

  HWY_INLINE Vector get(const float* row) const { return load(row + index); }
  HWY_INLINE void put(Vector value, float* row) const { store(value, row + index); }
  static HWY_INLINE Vector padded(Vector value, float /*padding*/) { return value; }
};

/// The last elements of a row, fewer than a vector holds.
struct Partial {
  std::int64_t index;
  std::int64_t count;

  HWY_INLINE Vector get(const float* row) const { return hn::LoadN(kFloats, row + index, count); }
  HWY_INLINE void put(Vector value, float* row) const { hn::StoreN(value, kFloats, row + index, count); }
  HWY_INLINE Vector padded(Vector value, float padding) const {
    return hn::IfThenElse(hn::FirstN(kFloats, count), value, splat(padding));
  }
};

template <class Body>
HWY_INLINE void for_each_vector(std::int64_t count, Body body) {
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(Whole{i});
  if (i < count) body(Partial{i, count - i});
}

/// Adds the upper half of the lanes to the lower, again and again.
template <class V>
HWY_INLINE float fold_halves(V lanes) {
  const hn::DFromV<V> tag;
  if constexpr (hn::MaxLanes(tag) == 1) {
    return hn::GetLane(lanes);
  } else {
    const hn::Half<decltype(tag)> half;
    return fold_halves(hn::LowerHalf(half, lanes) + hn::UpperHalf(half, lanes));
  }
}

/// The sum of `term(position)` over a row, in the order that rows.h gives.
template <class Term>
HWY_INLINE float sum_of(std::int64_t count, Term term) {
  constexpr int kVectors = kPartialSums / kLanes;
  double total = 0;
  for (std::int64_t i = 0; i < count;) {
    const std::int64_t end = std::min(count, i + kSumBlock);
    std::array<Vector, kVectors> sums;
    HWY_UNROLL(8)
    for (Vector& sum : sums) sum = splat(0);
    for (; i + kPartialSums <= end; i += kPartialSums) {
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) sums[v] += term(Whole{i + v * kLanes});
    }
    HWY_UNROLL(8)
    for (Vector& sum : sums) {
      if (i + kLanes <= end) {
        sum += term(Whole{i});
      } else if (i < end) {
        const Partial last{i, end - i};
        sum += last.padded(term(last), 0);
      }
      i = std::min(i + kLanes, end);
    }
    HWY_UNROLL(3)
    for (int half = kVectors / 2; half > 0; half /= 2) {
      HWY_UNROLL(4)
      for (int v = 0; v < half; ++v) sums[v] += sums[v + half];
    }
    total += fold_halves(sums[0]);
  }
  return static_cast<float>(total);
}

/// Writes input * scale + mask, and gives the largest of those.
HWY_INLINE float write_scores(const float* input, float scale, const float* mask, float* output,
                              std::int64_t count) {
  Vector largest = splat(-kInfinity);
  for_each_vector(count, [&](auto at) HWY_ATTR {
    Vector x = at.get(input) * splat(scale);
    if (mask) x += at.get(mask);
    at.put(x, output);
    largest = hn::Max(largest, at.padded(x, -kInfinity));
  });
  return hn::ReduceMax(kFloats, largest);
}

void softmax_rows(const SoftmaxRows& problem) {
  constexpr std::int64_t kMostRows = 8;
  const std::int64_t count = problem.count;
  // Each pass covers a group of rows that stays in the first-level cache.
  const std::int64_t group = count <= 512 ? kMostRows : 1;
  for (std::int64_t first = 0; first < problem.rows; first += group) {
    const std::int64_t rows = std::min(group, problem.rows - first);
    float* output = problem.output + first * count;
    std::array<float, kMostRows> largest;
    std::array<float, kMostRows> factors;
    for (std::int64_t i = 0; i < rows; ++i) {
      const float* mask = problem.mask ? problem.mask + (first + i) * problem.mask_stride : nullptr;
      largest[i] =
          write_scores(problem.input + (first + i) * count, problem.scale, mask, output + i * count, count);
    }
    for (std::int64_t i = 0; i < rows; ++i) {
      factors[i] = 1 / sum_of(count, [row = output + i * count, shift = splat(largest[i])](auto at) HWY_ATTR {
                     const Vector e = exp_of_nonpositive(at.get(row) - shift);
                     at.put(e, row);
                     return e;
                   });
    }
    for (std::int64_t i = 0; i < rows; ++i) {
      transform(output + i * count, output + i * count, count,
                [factor = splat(factors[i])](Vector e) HWY_ATTR { return e * factor; });
    }
  }
}

float sum_row(const float* input, std::int64_t count) {
  return sum_of(count, [&](auto at) HWY_ATTR { return at.get(input); });
}

float dot_row(const float* a, const float* b, std::int64_t count) {
  return sum_of(count, [&](auto at) HWY_ATTR { return at.get(a) * at.get(b); });
}

Moments layer_norm_row(const float* input, const float* scale, const float* bias, float epsilon,
                       float* output, std::int64_t count) {
  const float mean = sum_row(input, count) / static_cast<float>(count);
  const float squares = sum_of(count, [&](auto at) HWY_ATTR {
    const Vector centered = at.get(input) - splat(mean);
    return centered * centered;
  });
  const float inverse_deviation = 1 / std::sqrt(squares / static_cast<float>(count) + epsilon);
  for_each_vector(count, [&](auto at) HWY_ATTR {
    Vector y = (at.get(input) - splat(mean)) * splat(inverse_deviation);
    if (scale) y *= at.get(scale);
    if (bias) y += at.get(bias);
    at.put(y, output);
  });
  return {mean, inverse_deviation};
}

void rms_norm_row(const float* input, float epsilon, float* output, std::int64_t count) {
  const float factor = 1 / std::sqrt(dot_row(input, input, count) / static_cast<float>(count) + epsilon);
  transform(input, output, count, [factor](Vector x) HWY_ATTR { return x * splat(factor); });
}

/// The least and greatest numbers seen in each lane.
struct Extremes {
  Vector low;
  Vector high;

  HWY_INLINE void add(Vector x) {
#if HWY_ARCH_X86
    // These instructions give their second operand if either is NaN.
    low = hn::Min(x, low);
    high = hn::Max(x, high);
#else
    low = hn::MinNumber(x, low);
    high = hn::MaxNumber(x, high);
#endif
  }
};

MinMax min_max_row(const float* input, std::int64_t count) {
  Extremes even{splat(kInfinity), splat(-kInfinity)};
  Extremes odd = even;
  std::int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    even.add(load(input + i));
    odd.add(load(input + i + kLanes));
  }
  for (; i < count; i += kLanes) even.add(hn::LoadNOr(splat(input[i]), kFloats, input + i, count - i));
  return {hn::ReduceMin(kFloats, hn::Min(even.low, odd.low)),
          hn::ReduceMax(kFloats, hn::Max(even.high, odd.high))};
}

template <bool Largest>
HWY_INLINE float extreme_of(const float* input, std::int64_t count) {
  constexpr float kWorst = Largest ? -kInfinity : kInfinity;
  Vector best = splat(kWorst);
  auto unordered = hn::IsNaN(best);
  for_each_vector(count, [&](auto at) HWY_ATTR {
    const Vector x = at.padded(at.get(input), kWorst);
    best = Largest ? hn::Max(best, x) : hn::Min(best, x);
    unordered = hn::Or(unordered, hn::IsNaN(x));
  });
  if (!hn::AllFalse(kFloats, unordered)) return NAN;
  const float extreme = Largest ? hn::ReduceMax(kFloats, best) : hn::ReduceMin(kFloats, best);
  // Whether +0 or -0 wins depends on their lanes. Return the first zero, so that the vector width does not
  // matter.
  return extreme == 0 ? *std::find(input, input + count, 0.0F) : extreme;
}

void reduce_each_row(Binary function, const float* input, std::int64_t rows, std::int64_t stride,
                     std::int64_t count, float* output) {
  for (std::int64_t i = 0; i < rows; ++i) {
    const float* row = input + i * stride;
    if (function == Binary::Add) output[i] = sum_row(row, count);
    if (function == Binary::Min) output[i] = extreme_of<false>(row, count);
    if (function == Binary::Max) output[i] = extreme_of<true>(row, count);
  }
}

}  // namespace
}  // namespace blocq::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace blocq::simd {

HWY_EXPORT(softmax_rows);
HWY_EXPORT(layer_norm_row);
HWY_EXPORT(rms_norm_row);
HWY_EXPORT(min_max_row);
HWY_EXPORT(reduce_each_row);
HWY_EXPORT(sum_row);
HWY_EXPORT(dot_row);

void softmax(const SoftmaxRows& problem) { HWY_DYNAMIC_DISPATCH(softmax_rows)(problem); }

Moments layer_norm(const float* input, const float* scale, const float* bias, float epsilon, float* output,
                   std::int64_t count) {
  return HWY_DYNAMIC_DISPATCH(layer_norm_row)(input, scale, bias, epsilon, output, count);
}

void rms_norm(const float* input, float epsilon, float* output, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(rms_norm_row)(input, epsilon, output, count);
}

MinMax min_max(const float* input, std::int64_t count) {
  return HWY_DYNAMIC_DISPATCH(min_max_row)(input, count);
}

void reduce_rows(Binary function, const float* input, std::int64_t rows, std::int64_t stride,
                 std::int64_t count, float* output) {
  HWY_DYNAMIC_DISPATCH(reduce_each_row)(function, input, rows, stride, count, output);
}

float sum(const float* input, std::int64_t count) { return HWY_DYNAMIC_DISPATCH(sum_row)(input, count); }

float dot(const float* a, const float* b, std::int64_t count) {
  return HWY_DYNAMIC_DISPATCH(dot_row)(a, b, count);
}

}  // namespace blocq::simd
#endif

#include "simd/rows.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::simd::HWY_NAMESPACE {
namespace {

/// A position in a row from which a whole vector is left.
struct Whole {
  std::int64_t index;

  HWY_INLINE Vector get(const float* row) const { return load(row + index); }
  HWY_INLINE void put(Vector value, float* row) const { store(value, row + index); }
  static HWY_INLINE Vector padded(Vector value, float /*padding*/) { return value; }
};

/// The end of a row.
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

/// The sum of `term(position)` over a row. Blocks are added in float64, so that a long row loses no accuracy.
template <class Term>
HWY_INLINE float sum_of(std::int64_t count, Term term) {
  constexpr std::int64_t kBlock = 256 * kLanes;
  double total = 0;
  for (std::int64_t i = 0; i < count;) {
    const std::int64_t end = std::min(count, i + kBlock);
    Vector even = splat(0);
    Vector odd = splat(0);
    for (; i + 2 * kLanes <= end; i += 2 * kLanes) {
      even += term(Whole{i});
      odd += term(Whole{i + kLanes});
    }
    for (; i < end; i += kLanes) {
      const Partial position{i, std::min(kLanes, end - i)};
      even += position.padded(term(position), 0);
    }
    total += hn::ReduceSum(kFloats, even + odd);
  }
  return static_cast<float>(total);
}

void softmax_row(const float* input, float* output, std::int64_t count, float scale, const float* mask) {
  Vector largest = splat(-kInfinity);
  for_each_vector(count, [&](auto at) HWY_ATTR {
    Vector x = at.get(input) * splat(scale);
    if (mask) x += at.get(mask);
    at.put(x, output);
    largest = hn::Max(largest, at.padded(x, -kInfinity));
  });
  largest = hn::MaxOfLanes(kFloats, largest);
  const Vector factor = splat(1 / sum_of(count, [&](auto at) HWY_ATTR {
                                const Vector e = exp_of_nonpositive(at.get(output) - largest);
                                at.put(e, output);
                                return e;
                              }));
  transform(output, output, count, [&](Vector e) HWY_ATTR { return e * factor; });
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

}  // namespace
}  // namespace blocq::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace blocq::simd {

HWY_EXPORT(softmax_row);
HWY_EXPORT(layer_norm_row);
HWY_EXPORT(min_max_row);
HWY_EXPORT(sum_row);
HWY_EXPORT(dot_row);

void softmax(const float* input, float* output, std::int64_t count, float scale, const float* mask) {
  HWY_DYNAMIC_DISPATCH(softmax_row)(input, output, count, scale, mask);
}

Moments layer_norm(const float* input, const float* scale, const float* bias, float epsilon, float* output,
                   std::int64_t count) {
  return HWY_DYNAMIC_DISPATCH(layer_norm_row)(input, scale, bias, epsilon, output, count);
}

MinMax min_max(const float* input, std::int64_t count) {
  return HWY_DYNAMIC_DISPATCH(min_max_row)(input, count);
}

float sum(const float* input, std::int64_t count) { return HWY_DYNAMIC_DISPATCH(sum_row)(input, count); }

float dot(const float* a, const float* b, std::int64_t count) {
  return HWY_DYNAMIC_DISPATCH(dot_row)(a, b, count);
}

}  // namespace blocq::simd
#endif

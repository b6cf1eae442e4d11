#include "simd/elementwise.h"

#include <array>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/elementwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <hwy/contrib/math/math-inl.h>

#include "simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::simd::HWY_NAMESPACE {
namespace {

/// Highway's sine and cosine are accurate only for moderate angles, so the C library takes the others.
HWY_INLINE Vector with_large_angles(Vector angles, Vector results, float (*exact)(float)) {
  const auto moderate = hn::Abs(angles) <= splat(10000);
  if (hn::AllTrue(kFloats, moderate)) return results;
  std::array<float, kLanes> lanes;
  store(angles, lanes.data());
  for (float& lane : lanes) lane = exact(lane);
  return hn::IfThenElse(moderate, results, load(lanes.data()));
}

void unary_array(Unary function, const float* input, float* output, std::int64_t count) {
  const auto apply = [=](auto lanes) HWY_ATTR { transform(input, output, count, lanes); };
  switch (function) {
    case Unary::Abs:
      return apply([](Vector x) HWY_ATTR { return hn::Abs(x); });
    case Unary::Neg:
      return apply([](Vector x) HWY_ATTR { return hn::Neg(x); });
    case Unary::Floor:
      return apply([](Vector x) HWY_ATTR { return hn::Floor(x); });
    case Unary::Ceil:
      return apply([](Vector x) HWY_ATTR { return hn::Ceil(x); });
    case Unary::Round:
      return apply([](Vector x) HWY_ATTR { return hn::Round(x); });
    case Unary::Sqrt:
      return apply([](Vector x) HWY_ATTR { return hn::Sqrt(x); });
    case Unary::Reciprocal:
      return apply([](Vector x) HWY_ATTR { return splat(1) / x; });
    case Unary::Exp:
      return apply([](Vector x) HWY_ATTR { return exp(x); });
    case Unary::Log:
      return apply([](Vector x) HWY_ATTR { return log(x); });
    case Unary::Erf:
      return apply([](Vector x) HWY_ATTR { return erf(x); });
    case Unary::Softplus:
      return apply([](Vector x) HWY_ATTR { return softplus(x); });
    case Unary::Sin:
      return apply([](Vector x) HWY_ATTR { return with_large_angles(x, hn::Sin(kFloats, x), sinf); });
    case Unary::Cos:
      return apply([](Vector x) HWY_ATTR { return with_large_angles(x, hn::Cos(kFloats, x), cosf); });
  }
}

void elu_array(const Elu& form, const float* input, float* output, std::int64_t count) {
  transform(input, output, count, [form](Vector x) HWY_ATTR {
    const Vector curve = expm1(clip(x * splat(form.rate), splat(-87), splat(87)));
    return hn::IfThenElse(x < splat(0), curve * splat(form.depth), x * splat(form.slope));
  });
}

/// An array, or one value that stands for all.
class Operand {
 public:
  Operand(const float* values, std::int64_t step) : values_(values), step_(step), repeated_(splat(*values)) {}

  Vector at(std::int64_t i) const { return step_ == 0 ? repeated_ : load(values_ + i); }
  Vector last(std::int64_t i, std::int64_t count) const {
    return step_ == 0 ? repeated_ : hn::LoadN(kFloats, values_ + i, count);
  }

 private:
  const float* values_;
  std::int64_t step_;
  Vector repeated_;
};

HWY_INLINE Vector first_if(hn::Mask<FloatTag> condition, Vector a, Vector b) {
  return hn::IfThenElse(hn::Or(condition, hn::IsNaN(a)), a, b);
}

void binary_array(Binary function, const float* a, std::int64_t a_step, const float* b, std::int64_t b_step,
                  float* output, std::int64_t count) {
  if (count <= 0) return;
  const Operand left(a, a_step);
  const Operand right(b, b_step);
  const auto apply = [&](auto lanes) HWY_ATTR {
    std::int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) store(lanes(left.at(i), right.at(i)), output + i);
    const std::int64_t rest = count - i;
    if (rest > 0) hn::StoreN(lanes(left.last(i, rest), right.last(i, rest)), kFloats, output + i, rest);
  };
  switch (function) {
    case Binary::Add:
      return apply([](Vector x, Vector y) HWY_ATTR { return x + y; });
    case Binary::Sub:
      return apply([](Vector x, Vector y) HWY_ATTR { return x - y; });
    case Binary::Mul:
      return apply([](Vector x, Vector y) HWY_ATTR { return x * y; });
    case Binary::Div:
      return apply([](Vector x, Vector y) HWY_ATTR { return x / y; });
    case Binary::Min:
      return apply([](Vector x, Vector y) HWY_ATTR { return first_if(x < y, x, y); });
    case Binary::Max:
      return apply([](Vector x, Vector y) HWY_ATTR { return first_if(x > y, x, y); });
    case Binary::PRelu:
      return apply([](Vector x, Vector y) HWY_ATTR { return hn::IfThenElse(x < splat(0), x * y, x); });
  }
}

}  // namespace
}  // namespace blocq::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace blocq::simd {

HWY_EXPORT(unary_array);
HWY_EXPORT(elu_array);
HWY_EXPORT(binary_array);

void unary(Unary function, const float* input, float* output, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(unary_array)(function, input, output, count);
}

void elu(const Elu& form, const float* input, float* output, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(elu_array)(form, input, output, count);
}

void binary(Binary function, const float* a, std::int64_t a_step, const float* b, std::int64_t b_step,
            float* output, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(binary_array)(function, a, a_step, b, b_step, output, count);
}

}  // namespace blocq::simd
#endif

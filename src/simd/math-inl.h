// Functions of one float vector, compiled once per Highway target. All keep NaN and reach the right limit at
// either infinity. The polynomials are minimax fits over the ranges that their comments give.
#if defined(BLOCQ_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BLOCQ_SIMD_MATH_INL_H
#undef BLOCQ_SIMD_MATH_INL_H
#else
#define BLOCQ_SIMD_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <limits>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace blocq::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using IntTag = hn::RebindToSigned<FloatTag>;
using Vector = hn::Vec<FloatTag>;

inline constexpr FloatTag kFloats;
inline constexpr IntTag kInts;
inline constexpr std::int64_t kLanes = hn::MaxLanes(kFloats);
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
/// Adding this to a small float rounds it to an integer, ties to even, and leaves that in the low bits.
inline constexpr float kRounder = 0x1.8p23F;

HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, kFloats, to); }

/// output[i] = function(input[i]). The last elements go through the same vector code as the others.
template <class Function>
HWY_INLINE void transform(const float* input, float* output, std::int64_t count, Function function) {
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(function(load(input + i)), output + i);
  if (i < count)
    hn::StoreN(function(hn::LoadN(kFloats, input + i, count - i)), kFloats, output + i, count - i);
}

/// The constant term comes first.
template <class... Higher>
HWY_INLINE Vector polynomial([[maybe_unused]] Vector x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(constant);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(constant));
  }
}

HWY_INLINE Vector eighth_power(Vector x) {
  const Vector square = x * x;
  const Vector fourth = square * square;
  return fourth * fourth;
}

// x86's instructions give their second operand if either is NaN.
HWY_INLINE Vector at_least(Vector x, Vector low) {
  return HWY_ARCH_X86 ? hn::Max(low, x) : hn::IfThenElse(x < low, low, x);
}
HWY_INLINE Vector at_most(Vector x, Vector high) {
  return HWY_ARCH_X86 ? hn::Min(high, x) : hn::IfThenElse(x > high, high, x);
}

HWY_INLINE Vector clip(Vector x, Vector low, Vector high) { return at_most(at_least(x, low), high); }

/// Exactly x / divisor, given the divisor's reciprocal, as long as nothing overflows. One correction of the
/// product gives the correctly rounded quotient (Brisebarre, Muller and Raina, 2004), and is quicker than a
/// division.
HWY_INLINE Vector divide_by_refining(Vector x, Vector divisor, [[maybe_unused]] Vector reciprocal) {
#if HWY_NATIVE_FMA
  const Vector quotient = x * reciprocal;
  return hn::MulAdd(hn::NegMulAdd(quotient, divisor, x), reciprocal, quotient);
#else
  return x / divisor;
#endif
}

/// (2^r - 1) / r for |r| <= 1/2.
HWY_INLINE Vector exp2_slope(Vector r) {
  return polynomial(r, 0.693147123F, 0.240223512F, 0.0555050038F, 0.00966625754F, 0.00133335602F);
}

/// e^x = power * 2^rest.
struct ExpParts {
  Vector power;
  Vector rest;
};

/// Of e^(sign x), for |x| <= 87.
HWY_INLINE ExpParts split_exp(Vector x, float sign = 1) {
  const Vector log2e = splat(sign * std::numbers::log2e_v<float>);
  const Vector biased_rounder = splat(kRounder + 127);
  const Vector rounded = hn::MulAdd(x, log2e, biased_rounder);
  return {hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, rounded))),
          hn::MulAdd(x, log2e, biased_rounder - rounded)};
}

/// e^x for x <= 0. Results that would be subnormal, which are slow to compute with, are zero.
HWY_INLINE Vector exp_of_nonpositive(Vector x) {
  const auto [power, rest] = split_exp(x);
  return hn::IfThenZeroElse(x < splat(-87), hn::MulAdd(exp2_slope(rest), rest, splat(1)) * power);
}

/// e^x - 1, accurate near zero too. For |x| <= 87.
HWY_INLINE Vector expm1(Vector x) {
  const auto [power, rest] = split_exp(x);
  return hn::MulAdd(exp2_slope(rest) * rest, power, power - splat(1));
}

HWY_INLINE Vector exp(Vector unbounded) {
  const Vector x = clip(unbounded, splat(-105), splat(89));
  const Vector log2e = splat(std::numbers::log2e_v<float>);
  const Vector rounded = hn::MulAdd(x, log2e, splat(kRounder));
  const Vector n = rounded - splat(kRounder);
  // ln 2 in two parts, the first short enough for its product with n to be exact.
  const Vector rest =
      hn::NegMulAdd(n, splat(-2.12194440e-4F), hn::NegMulAdd(n, splat(0.693359375F), x)) * log2e;
  // 2^n in two factors, since it may be out of range where the result is not.
  const auto exponent =
      hn::BitCast(kInts, rounded) - hn::BitCast(kInts, splat(kRounder)) + hn::Set(kInts, 254);
  const auto half = hn::ShiftRight<1>(exponent);
  return hn::MulAdd(exp2_slope(rest), rest, splat(1)) * hn::BitCast(kFloats, hn::ShiftLeft<23>(half)) *
         hn::BitCast(kFloats, hn::ShiftLeft<23>(exponent - half));
}

/// ln(1 + x) for x in [-1/2, 1], as 2 atanh(x / (2 + x)).
HWY_INLINE Vector log1p_near_zero(Vector x) {
  const Vector s = x / (x + splat(2));
  return s * polynomial(s * s, 2.0F, 0.66666317F, 0.400249153F, 0.27960524F, 0.281787455F);
}

HWY_INLINE Vector log(Vector x) {
  const auto subnormal = x < splat(std::numeric_limits<float>::min());
  const auto bits = hn::BitCast(kInts, hn::IfThenElse(subnormal, x * splat(0x1p24F), x));
  const auto exponent = hn::ShiftRight<23>(bits - hn::BitCast(kInts, splat(0.75F)));
  const Vector mantissa = hn::BitCast(kFloats, bits - hn::ShiftLeft<23>(exponent));
  const Vector n = hn::ConvertTo(kFloats, exponent) - hn::IfThenElseZero(subnormal, splat(24));
  const Vector finite =
      hn::MulAdd(n, splat(std::numbers::ln2_v<float>), log1p_near_zero(mantissa - splat(1)));
  const Vector nonpositive = hn::IfThenElse(x == splat(0), splat(-kInfinity), hn::NaN(kFloats));
  return hn::IfThenElse(x > splat(0), hn::IfThenElse(x < splat(kInfinity), finite, x), nonpositive);
}

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector e = exp_of_nonpositive(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(x < splat(0), e, splat(1)) / (e + splat(1));
}

HWY_INLINE Vector tanh(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector m = expm1(size * splat(-2));
  return hn::CopySign(hn::IfThenElse(size > splat(10), splat(1), m / (m + splat(2))), x);
}

HWY_INLINE Vector erf(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector below_one = size * polynomial(x * x, 1.12837911F, -0.37612325F, 0.112801798F, -0.0267112963F,
                                             0.00491753174F, -0.000563133392F);
  // The eighth root of erfc on [1, 4].
  const Vector root = polynomial(size - splat(1), 0.793580174F, -0.261780053F, -0.0404414237F, 0.0186295882F,
                                 0.00282491837F, -0.00157061697F, 0.000149845058F);
  const Vector above_one = splat(1) - hn::IfThenZeroElse(size > splat(4), eighth_power(root));
  return hn::CopySignToAbs(hn::IfThenElse(size < splat(1), below_one, above_one), x);
}

/// max(x, 0) - |x| P(X > |x|) for a normal X. The eighth root of that tail is smooth enough on [0, 5.75] for
/// a short polynomial, so this needs neither an exponential nor a division.
HWY_INLINE Vector gelu(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector root = polynomial(size, 0.917004168F, -0.091462262F, -0.0318969861F, -0.000749056751F,
                                 0.00159819715F, -2.71867611e-05F, -3.82376529e-05F, 3.43892111e-06F);
  return hn::Max(x, splat(0)) - hn::IfThenZeroElse(size > splat(5.75F), size * eighth_power(root));
}

/// x * gate, but 0 if the gate is 0, even for an infinite x.
HWY_INLINE Vector gated(Vector x, Vector gate) { return hn::IfThenZeroElse(gate == splat(0), x * gate); }

/// x / (1 + e^-x). At the lower bound the power of two is infinite, so that the result is zero from there on.
HWY_INLINE Vector swish(Vector x) {
  const Vector raised = at_least(x, splat(-88.7F));
  const auto [power, rest] = split_exp(at_most(raised, splat(87)), -1);
  return raised / hn::MulAdd(hn::MulAdd(exp2_slope(rest), rest, splat(1)), power, splat(1));
}

HWY_INLINE Vector hard_sigmoid(Vector x, Vector slope, Vector offset) {
  return clip(slope * x + offset, splat(0), splat(1));
}

HWY_INLINE Vector hard_swish(Vector x, Vector slope, Vector offset) {
  return gated(x, hard_sigmoid(x, slope, offset));
}

HWY_INLINE Vector gelu_tanh(Vector x) {
  constexpr float kSlope = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  return gated(x, sigmoid(x * polynomial(x * x, kSlope, kSlope * 0.044715F)));
}

HWY_INLINE Vector softplus(Vector x) {
  return hn::Max(x, splat(0)) + log1p_near_zero(exp_of_nonpositive(hn::Neg(hn::Abs(x))));
}

/// x tanh(softplus(x)), with the tanh written as a ratio of polynomials in e^-|x|.
HWY_INLINE Vector mish(Vector x) {
  const Vector e = exp_of_nonpositive(hn::Neg(hn::Abs(x)));
  const auto negative = x < splat(0);
  const Vector numerator = hn::IfThenElse(negative, e * (e + splat(2)), hn::MulAdd(e, splat(2), splat(1)));
  return gated(x, numerator / hn::MulAdd(hn::IfThenElse(negative, splat(1), e * e), splat(2), numerator));
}

}  // namespace blocq::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

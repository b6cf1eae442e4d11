#include "ops/math/binary_kernels.h"

#include <cmath>
#include <functional>

#include "base/text.h"
#include "ops/support/numbers.h"
#include "simd/elementwise.h"

namespace blocq {
namespace {

/// Dividing the lowest integer by -1 would overflow, so callers treat that divisor apart.
template <class T>
bool is_minus_one(T divisor) {
  if (divisor == 0) fail("an integer is divided by zero");
  return std::is_signed_v<T> && divisor == static_cast<T>(-1);
}

struct Quotient {
  template <class T>
  T operator()(T a, T b) const {
    if (std::is_integral_v<T> && is_minus_one(b)) return Minus()(T{0}, a);
    return a / b;
  }
};

struct TruncatedRemainder {
  template <class T>
  T operator()(T a, T b) const {
    if constexpr (std::is_integral_v<T>) {
      return is_minus_one(b) ? 0 : a % b;
    } else {
      return std::fmod(a, b);
    }
  }
};

struct FlooredRemainder {
  template <class T>
  T operator()(T a, T b) const {
    const T rest = TruncatedRemainder()(a, b);
    return rest != 0 && std::signbit(rest) != std::signbit(b) ? rest + b : rest;
  }
};

struct Rectified {
  template <class T>
  T operator()(T x, T slope) const {
    return std::signbit(x) ? Times()(x, slope) : x;
  }
};

struct Power {
  template <class T>
  T operator()(T base, T exponent) const {
    if constexpr (std::is_integral_v<T>) {
      // A negative power is the truncated reciprocal of the positive one.
      if (std::signbit(exponent)) return exponent % 2 == 0 && is_minus_one(base) ? 1 : Quotient()(T{1}, base);
      T result = 1;
      for (; exponent > 0; exponent /= 2, base = Times()(base, base)) {
        if (exponent % 2 != 0) result = Times()(result, base);
      }
      return result;
    } else {
      return std::pow(base, exponent);
    }
  }
};

struct ShiftedLeft {
  std::uint64_t operator()(std::uint64_t a, std::uint64_t b) const { return b < 64 ? a << b : 0; }
};
struct ShiftedRight {
  std::uint64_t operator()(std::uint64_t a, std::uint64_t b) const { return b < 64 ? a >> b : 0; }
};

template <class Function, class T>
void scalar_row(const BinaryRow& arguments) {
  const BinaryRow row = arguments;  // A copy, which stores to the output cannot change.
  const auto* a = static_cast<const T*>(row.a);
  const auto* b = static_cast<const T*>(row.b);
  auto* output = static_cast<std::invoke_result_t<Function, T, T>*>(row.output);
  for (std::int64_t i = 0; i < row.count; ++i) output[i] = Function()(a[i * row.a_step], b[i * row.b_step]);
}

template <simd::Binary Function>
void vector_row(const BinaryRow& row) {
  simd::binary(Function, static_cast<const float*>(row.a), row.a_step, static_cast<const float*>(row.b),
               row.b_step, static_cast<float*>(row.output), row.count);
}

/// Layer norm and Gelu, when written out, square and cube whole tensors.
void float_power_row(const BinaryRow& row) {
  const float exponent = *static_cast<const float*>(row.b);
  if (row.b_step != 0 || (exponent != 2 && exponent != 3)) return scalar_row<Power, float>(row);
  vector_row<simd::Binary::Mul>({row.a, row.a_step, row.a, row.a_step, row.output, row.count});
  if (exponent == 3) vector_row<simd::Binary::Mul>({row.output, 1, row.a, row.a_step, row.output, row.count});
}

template <class Function, class T>
BinaryKernel kernel_for() {
  return {{dtype_of<T>(), dtype_of<std::invoke_result_t<Function, T, T>>()}, scalar_row<Function, T>};
}

template <class Function>
BinaryKernel scalar_kernel(DType type) {
  return with_widened_type(type, []<class T>(T) { return kernel_for<Function, T>(); });
}

template <class Function>
BinaryKernel kernel_with_vectors(DType type, void (*float_row)(const BinaryRow&)) {
  if (widened_type(type) == DType::Float32) return {{DType::Float32, DType::Float32}, float_row};
  return scalar_kernel<Function>(type);
}

DType power_type(DType base, DType exponent) {
  return is_floating(base) != is_floating(exponent) || exponent == DType::Float64 ? DType::Float64 : base;
}

}  // namespace

BinaryKernel binary_kernel(BinaryFunction function, DType a, DType b) {
  switch (function) {
    using enum BinaryFunction;
    case Add:
      return kernel_with_vectors<Plus>(a, vector_row<simd::Binary::Add>);
    case Sub:
      return kernel_with_vectors<Minus>(a, vector_row<simd::Binary::Sub>);
    case Mul:
      return kernel_with_vectors<Times>(a, vector_row<simd::Binary::Mul>);
    case Div:
      return kernel_with_vectors<Quotient>(a, vector_row<simd::Binary::Div>);
    case Min:
      return kernel_with_vectors<Smaller>(a, vector_row<simd::Binary::Min>);
    case Max:
      return kernel_with_vectors<Larger>(a, vector_row<simd::Binary::Max>);
    case PRelu:
      return kernel_with_vectors<Rectified>(a, vector_row<simd::Binary::PRelu>);
    case Pow:
      return kernel_with_vectors<Power>(power_type(a, b), float_power_row);
    case FlooredMod:
      return scalar_kernel<FlooredRemainder>(a);
    case TruncatedMod:
      return scalar_kernel<TruncatedRemainder>(a);
    case Equal:
      return scalar_kernel<std::equal_to<>>(a);
    case Less:
      return scalar_kernel<std::less<>>(a);
    case LessOrEqual:
      return scalar_kernel<std::less_equal<>>(a);
    case Greater:
      return scalar_kernel<std::greater<>>(a);
    case GreaterOrEqual:
      return scalar_kernel<std::greater_equal<>>(a);
    case BitAnd:
      return kernel_for<std::bit_and<>, std::int64_t>();
    case BitOr:
      return kernel_for<std::bit_or<>, std::int64_t>();
    case BitXor:
      return kernel_for<std::bit_xor<>, std::int64_t>();
    case ShiftLeft:
      return kernel_for<ShiftedLeft, std::uint64_t>();
    case ShiftRight:
      return kernel_for<ShiftedRight, std::uint64_t>();
  }
  fail("unknown binary function");
}

}  // namespace blocq

#include "ops/math/binary_kernels.h"

#include <array>
#include <cmath>
#include <cstring>
#include <functional>

#include "base/text.h"
#include "ops/support/numbers.h"
#include "simd/elementwise.h"

namespace blocq {
namespace {

/// Dividing the lowest integer by -1 would overflow, so callers treat that divisor apart. Fails if the
/// divisor is 0.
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
    if constexpr (std::is_floating_point_v<T>) {
      if (rest == 0) return std::copysign(rest, b);
    }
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
  std::int64_t operator()(std::int64_t a, std::int64_t b) const { return a >> (b >= 0 && b < 64 ? b : 63); }
};

template <class Function, class T>
void scalar_row(const BinaryRow& arguments) {
  const BinaryRow row = arguments;  // A copy, which stores to the output cannot change.
  const auto* a = static_cast<const T*>(row.a);
  const auto* b = static_cast<const T*>(row.b);
  auto* output = static_cast<std::invoke_result_t<Function, T, T>*>(row.output);
  for (std::int64_t i = 0; i < row.count; ++i) output[i] = Function()(a[i * row.a_step], b[i * row.b_step]);
}

/// For a cheap function: the compiler turns blocks of a fixed size into the baseline's vector instructions.
template <class Function, class T>
void blocked_row(const BinaryRow& arguments) {
  using Result = std::invoke_result_t<Function, T, T>;
  constexpr std::int64_t kBlock = 16;
  const BinaryRow row = arguments;
  const auto* a = static_cast<const T*>(row.a);
  const auto* b = static_cast<const T*>(row.b);
  auto* output = static_cast<Result*>(row.output);
  std::array<std::array<T, kBlock>, 2> repeated;
  repeated[0].fill(*a);
  repeated[1].fill(*b);
  std::int64_t done = 0;
  for (; done + kBlock <= row.count; done += kBlock) {
    const T* x = row.a_step == 0 ? repeated[0].data() : a + done;
    const T* y = row.b_step == 0 ? repeated[1].data() : b + done;
    std::array<Result, kBlock> results;
    for (std::int64_t i = 0; i < kBlock; ++i) results[i] = Function()(x[i], y[i]);
    std::memcpy(output + done, results.data(), sizeof(results));
  }
  for (; done < row.count; ++done) output[done] = Function()(a[done * row.a_step], b[done * row.b_step]);
}

template <simd::Binary Function>
void vector_row(const BinaryRow& row) {
  simd::binary(Function, static_cast<const float*>(row.a), row.a_step, static_cast<const float*>(row.b),
               row.b_step, static_cast<float*>(row.output), row.count);
}

/// Multiplies for exponents of 2 and 3, which layer norm and Gelu use when a model writes them as separate
/// nodes.
template <class T>
void power_row(const BinaryRow& row) {
  const T exponent = *static_cast<const T*>(row.b);
  if (row.b_step != 0 || (exponent != 2 && exponent != 3)) return scalar_row<Power, T>(row);
  const auto multiply = std::is_same_v<T, float> ? vector_row<simd::Binary::Mul> : scalar_row<Times, double>;
  multiply({row.a, row.a_step, row.a, row.a_step, row.output, row.count});
  if (exponent == 3) multiply({row.output, 1, row.a, row.a_step, row.output, row.count});
}

template <class Function, class T>
BinaryKernel kernel_for() {
  return {{dtype_of<T>(), dtype_of<std::invoke_result_t<Function, T, T>>()}, scalar_row<Function, T>};
}

/// A kernel for `type`. The types `Common` have kernels of their own, and all others are widened first.
template <class Function, class... Common>
BinaryKernel typed_kernel(DType type) {
  BinaryKernel kernel = with_widened_type(type, []<class T>(T) { return kernel_for<Function, T>(); });
  [[maybe_unused]] const auto offer = [&]<class T>(T) {
    if (type == dtype_of<T>())
      kernel = {{type, dtype_of<std::invoke_result_t<Function, T, T>>()}, blocked_row<Function, T>};
  };
  (offer(Common{}), ...);
  return kernel;
}

/// Bits combine alike in every type, so only the size of an element matters.
template <template <class> class Function>
BinaryKernel bitwise_kernel(DType type) {
  return {{type, type}, with_storage_type(type, []<class T>(T) { return &blocked_row<Function<T>, T>; })};
}

template <class Function, class... Common>
BinaryKernel kernel_with_vectors(DType type, void (*float_row)(const BinaryRow&)) {
  if (widened_type(type) == DType::Float32) return {{DType::Float32, DType::Float32}, float_row};
  return typed_kernel<Function, Common...>(type);
}

BinaryKernel power_kernel(DType base, DType exponent) {
  if (base == DType::UInt64 && is_integer(exponent)) return kernel_for<Power, std::uint64_t>();
  if (is_integer(base) && is_integer(exponent)) return kernel_for<Power, std::int64_t>();
  if (widened_type(base) == DType::Float32 && widened_type(exponent) == DType::Float32) {
    return {{DType::Float32, DType::Float32}, power_row<float>};
  }
  return {{DType::Float64, DType::Float64}, power_row<double>};
}

}  // namespace

BinaryKernel binary_kernel(BinaryFunction function, DType a, DType b) {
  switch (function) {
    using enum BinaryFunction;
    case Add:
      return kernel_with_vectors<Plus, std::int32_t>(a, vector_row<simd::Binary::Add>);
    case Sub:
      return kernel_with_vectors<Minus, std::int32_t>(a, vector_row<simd::Binary::Sub>);
    case Mul:
      return kernel_with_vectors<Times, std::int32_t>(a, vector_row<simd::Binary::Mul>);
    case Div:
      return kernel_with_vectors<Quotient>(a, vector_row<simd::Binary::Div>);
    case Min:
      return kernel_with_vectors<Smaller, std::uint8_t, std::int8_t>(a, vector_row<simd::Binary::Min>);
    case Max:
      return kernel_with_vectors<Larger, std::uint8_t, std::int8_t>(a, vector_row<simd::Binary::Max>);
    case PRelu:
      return kernel_with_vectors<Rectified>(a, vector_row<simd::Binary::PRelu>);
    case Pow:
      return power_kernel(a, b);
    case FlooredMod:
      return typed_kernel<FlooredRemainder>(a);
    case TruncatedMod:
      return typed_kernel<TruncatedRemainder>(a);
    case Equal:
      return typed_kernel<std::equal_to<>, float, std::int32_t>(a);
    case Less:
      return typed_kernel<std::less<>, float, std::int32_t>(a);
    case LessOrEqual:
      return typed_kernel<std::less_equal<>, float, std::int32_t>(a);
    case Greater:
      return typed_kernel<std::greater<>, float, std::int32_t>(a);
    case GreaterOrEqual:
      return typed_kernel<std::greater_equal<>, float, std::int32_t>(a);
    case BitAnd:
      return bitwise_kernel<std::bit_and>(a);
    case BitOr:
      return bitwise_kernel<std::bit_or>(a);
    case BitXor:
      return bitwise_kernel<std::bit_xor>(a);
    case ShiftLeft:
      return kernel_for<ShiftedLeft, std::uint64_t>();
    case ShiftRight:
      return a == DType::UInt64 ? kernel_for<ShiftedRight, std::uint64_t>()
                                : kernel_for<ShiftedRight, std::int64_t>();
  }
  fail("unknown binary function");
}

}  // namespace blocq

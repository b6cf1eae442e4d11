#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "base/dtype.h"

// Arithmetic that is defined for every input, and the few types in which kernels compute.
namespace blocq {

/// Truncates toward zero. NaN gives 0.
template <class Integer>
Integer saturate(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  return std::isnan(value) ? 0 : static_cast<Integer>(value);
}

/// `value` in a type whose arithmetic wraps instead of overflowing.
template <class T>
constexpr auto wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_unsigned_t<T>>(value);
  } else {
    return value;
  }
}

struct Plus {
  template <class T>
  T operator()(T a, T b) const {
    return static_cast<T>(wrapping(a) + wrapping(b));
  }
};
struct Minus {
  template <class T>
  T operator()(T a, T b) const {
    return static_cast<T>(wrapping(a) - wrapping(b));
  }
};
struct Times {
  template <class T>
  T operator()(T a, T b) const {
    return static_cast<T>(wrapping(a) * wrapping(b));
  }
};
/// Smaller and Larger give NaN if either operand is.
struct Smaller {
  template <class T>
  T operator()(T a, T b) const {
    return a < b || std::isnan(a) ? a : b;
  }
};
struct Larger {
  template <class T>
  T operator()(T a, T b) const {
    return a > b || std::isnan(a) ? a : b;
  }
};

/// The one of float32, float64, int64 and uint64 that holds every value of `type`.
constexpr DType widened_type(DType type) {
  if (type == DType::Float64 || type == DType::UInt64) return type;
  return is_floating(type) ? DType::Float32 : DType::Int64;
}

/// Calls `body` with a zero of widened_type(type).
template <class Body>
decltype(auto) with_widened_type(DType type, Body body) {
  switch (widened_type(type)) {
    case DType::Float32:
      return body(float{});
    case DType::Float64:
      return body(double{});
    case DType::UInt64:
      return body(std::uint64_t{});
    default:
      return body(std::int64_t{});
  }
}

/// Calls `body` with a zero of the unsigned type that is as large as `type`, for kernels that only move data.
template <class Body>
decltype(auto) with_storage_type(DType type, Body body) {
  switch (element_size(type)) {
    case 1:
      return body(std::uint8_t{});
    case 2:
      return body(std::uint16_t{});
    case 4:
      return body(std::uint32_t{});
    default:
      return body(std::uint64_t{});
  }
}

}  // namespace blocq

#pragma once

#include <cstdint>
#include <type_traits>
#include <vector>

#include "blocq/tensor.h"

namespace blocq {

constexpr bool is_floating(DType type) {
  return type == DType::Float32 || type == DType::Float64 || type == DType::Float16 ||
         type == DType::BFloat16;
}
constexpr bool is_integer(DType type) {
  return type != DType::Undefined && type != DType::Bool && !is_floating(type);
}
constexpr bool is_8bit(DType type) { return type == DType::UInt8 || type == DType::Int8; }

struct IntegerRange {
  std::int64_t lowest;
  std::int64_t highest;
};
/// For integer types of up to 32 bits.
IntegerRange range_of(DType type);

/// 16-bit floats as they are stored. Converting to them rounds to nearest, ties to even.
struct Float16 {
  std::uint16_t bits;
  static Float16 from(float value);
  explicit operator float() const;
};
struct BFloat16 {
  std::uint16_t bits;
  static BFloat16 from(float value);
  explicit operator float() const;
};

template <class T>
constexpr DType dtype_of() {
  if (std::is_same_v<T, float>) return DType::Float32;
  if (std::is_same_v<T, double>) return DType::Float64;
  if (std::is_same_v<T, Float16>) return DType::Float16;
  if (std::is_same_v<T, BFloat16>) return DType::BFloat16;
  if (std::is_same_v<T, bool>) return DType::Bool;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? DType::Int8 : DType::UInt8;
  if (sizeof(T) == 2) return std::is_signed_v<T> ? DType::Int16 : DType::UInt16;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? DType::Int32 : DType::UInt32;
  return std::is_signed_v<T> ? DType::Int64 : DType::UInt64;
}

/// Copies `count` elements into a new tensor, after checking that the shape holds as many.
Tensor copy_to_tensor(DType type, Shape shape, const void* elements, std::size_t count);

template <class T>
Tensor make_tensor(Shape shape, const std::vector<T>& elements) {
  return copy_to_tensor(dtype_of<T>(), std::move(shape), elements.data(), elements.size());
}
template <class T>
Tensor make_scalar(T value) {
  return copy_to_tensor(dtype_of<T>(), {}, &value, 1);
}

/// One element of any type, for parameters rather than bulk data. Both throw if `index` is out of range.
double number_at(const Tensor& tensor, std::int64_t index = 0);
/// Also throws for a floating type.
std::int64_t integer_at(const Tensor& tensor, std::int64_t index = 0);
/// All elements of an integer tensor, such as a list of axes. Empty for an undefined tensor.
std::vector<std::int64_t> integers_of(const Tensor& tensor);

}  // namespace blocq

#pragma once

#include <cstdint>
#include <initializer_list>

#include "blocq/tensor.h"

namespace blocq::test {

/// How the elements of an 8-bit tensor are drawn.
enum class Fill : std::uint8_t {
  Uniform,
  /// Each is the type's lowest or highest.
  Extremes,
  Highest,
  Lowest,
  /// Within 3 of a given centre.
  Near,
  /// Within 64 of the type's middle, where no pair of products saturates.
  Moderate,
};

/// SplitMix64. Unlike the standard distributions, it gives the same cases with every library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  /// Both ends are included.
  std::int64_t between(std::int64_t lowest, std::int64_t highest);
  float real(float lowest, float highest);
  bool one_in(std::int64_t cases) { return between(1, cases) == 1; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  /// At most `highest`, and on or close to either side of a multiple of a size that kernels use for blocks.
  std::int64_t near_block(std::int64_t highest);
  DType byte_type() { return one_in(2) ? DType::Int8 : DType::UInt8; }

  Tensor bytes(DType type, const Shape& shape, Fill fill = Fill::Uniform, std::int64_t centre = 0);
  Tensor reals(const Shape& shape, float lowest, float highest);

 private:
  std::uint64_t state_;
};

}  // namespace blocq::test

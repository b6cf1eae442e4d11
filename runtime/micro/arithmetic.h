#pragma once

#include <cstdint>

namespace blocq::own {

/// How one step multiplies four bytes of data by four bytes of weights and adds the products to a 32-bit sum.
enum class Arithmetic : std::uint8_t {
  /// uint8 x int8 with VNNI.
  Quads,
  /// uint8 x int8 through 16-bit sums of two products. That is exact once the outliers, weights whose pair
  /// could saturate, are moved to ExtraSteps.
  SplitPairs,
  /// uint8 x int8 through 16-bit sums of as many pairs as are proved to fit; see bounded_rows.h.
  BoundedPairs,
  /// int16 x int16, so a step holds only two elements.
  Widened,
};

inline constexpr std::int64_t kStepBytes = 4;

constexpr std::int64_t element_bytes(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::Widened ? 2 : 1;
}
constexpr std::int64_t elements_per_step(Arithmetic arithmetic) {
  return kStepBytes / element_bytes(arithmetic);
}

}  // namespace blocq::own

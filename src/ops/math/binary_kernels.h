#pragma once

#include <cstdint>

#include "ops/math/elementwise.h"

namespace blocq {

enum class BinaryFunction : std::uint8_t {
  Add,
  Sub,
  Mul,
  Div,
  Min,
  Max,
  PRelu,
  Pow,
  /// The remainder with the sign of the divisor.
  FlooredMod,
  /// The remainder with the sign of the dividend.
  TruncatedMod,
  Equal,
  Less,
  LessOrEqual,
  Greater,
  GreaterOrEqual,
  BitAnd,
  BitOr,
  BitXor,
  ShiftLeft,
  ShiftRight,
};

/// Integers wrap, and dividing one by zero fails. Only Pow looks at the second type.
BinaryKernel binary_kernel(BinaryFunction function, DType a, DType b);

}  // namespace blocq

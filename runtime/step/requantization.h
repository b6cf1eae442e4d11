#pragma once

#include <optional>

#include "ops/fused/epilogue.h"

namespace blocq {

struct StepRequest;

/// The range of a quantization, in steps from its zero point.
inline float lowest_step(const Quantization& quantization) {
  return static_cast<float>(quantization.lowest() - quantization.zero_point);
}
inline float highest_step(const Quantization& quantization) {
  return static_cast<float>(quantization.highest() - quantization.zero_point);
}

/// The epilogues that nearly all layers of a quantized network have, which run in one pass:
///
/// 1. y = result * multiplier, in steps of the first quantization.
/// 2. Only with a residual, which is uint8: y = round(clamp(y, inner_lowest, inner_highest)), and then
///    y = y * inner_multiplier + (residual * residual_multiplier + residual_offset).
/// 3. output = round(clamp(y, lowest, highest)) + zero point.
struct Requantization {
  Quantization output;
  float multiplier = 1;
  float lowest = 0;
  float highest = 0;
  /// Whether `lowest` is above what saturation gives anyway.
  bool clamps_low = false;

  /// Whether each column has a scale of its own, which is the epilogue's operand. The layer's scales and bias
  /// are then divided by it beforehand.
  bool has_column_divisors = false;

  bool has_residual = false;
  float inner_lowest = 0;
  float inner_highest = 0;
  float inner_multiplier = 1;
  float residual_multiplier = 1;
  float residual_offset = 0;

  /// Empty for a float layer, if the epilogue is of another kind, or if its multiplier cannot be folded.
  static std::optional<Requantization> of(const StepRequest& request);
};

}  // namespace blocq

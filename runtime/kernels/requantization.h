#pragma once

#include <optional>

#include "ops/fused/epilogue.h"

namespace blocq {

/// The epilogues that nearly all layers of a quantized network have, which run in one pass:
///
///   y = result * multiplier, in steps of the first quantization
///   y = round(clamp(y, inner_lowest, inner_highest)) * inner_multiplier + residual * residual_multiplier +
///   residual_offset output = round(clamp(y, lowest, highest)) + zero point
///
/// The middle line is there only with a residual, which is uint8.
struct Requantization {
  Quantization output;
  float multiplier = 1;
  float lowest = 0;
  float highest = 0;
  /// Whether `lowest` is above what saturation gives anyway.
  bool clamps_low = false;

  bool has_residual = false;
  float inner_lowest = 0;
  float inner_highest = 0;
  float inner_multiplier = 1;
  float residual_multiplier = 1;
  float residual_offset = 0;

  /// Empty if the epilogue has another form.
  static std::optional<Requantization> of(const Epilogue& epilogue);
};

}  // namespace blocq

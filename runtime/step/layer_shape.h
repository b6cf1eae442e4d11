#pragma once

#include <cstdint>

#include "ops/fused/contraction.h"
#include "runtime/step/step.h"
#include "runtime/step/volume.h"

namespace blocq {

/// Sizes of data at which to ask for a kernel before the real ones are known: a conv's side, a dense's rows.
inline constexpr std::int64_t kTypicalPixels = 14;
inline constexpr std::int64_t kTypicalRows = 128;

/// The sizes of a conv, or of a dense layer seen as a conv over a batch of single pixels.
struct LayerShape {
  Volume volume;
  std::int64_t batch = 1;
  std::int64_t groups = 1;
  /// Channels, summed over all groups.
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;

  /// For a FusedConv or FusedDense.
  static LayerShape of(const StepRequest& request);

  std::int64_t group_inputs() const { return inputs / groups; }
  std::int64_t group_outputs() const { return outputs / groups; }
  bool is_depthwise() const { return groups > 1 && groups == inputs && groups == outputs; }
  /// The result seen as a matrix has this many rows, and a column for each output channel.
  std::int64_t rows() const { return batch * volume.output_pixels(); }
};

/// Whether a conv's or dense's weight, with its scale, zero point and bias, is constant, as is any
/// per-channel scale or zero point of the data. That always holds after import, but a compiled file could say
/// otherwise.
bool has_constant_weight(const StepRequest& request);

/// Whether the data's scale or zero point is one for each channel.
inline bool is_per_channel(const Operand& parameter) { return element_count(parameter.shape) > 1; }

/// Whether a zero point is there and not known to be zero.
bool has_zero_point(const Operand& zero_point);
/// Element `index` of an 8-bit input of a call, or 0 if it was left out.
std::int32_t zero_point_at(const void* data, DType type, std::int64_t index = 0);

/// Whether an operand of a contraction's epilogue varies at most with the output channel, and is a constant
/// or float32.
bool varies_only_by_column(const Op& op, const Operand& operand, const Shape& result);
inline bool is_column_constant(const Op& op, const Operand& operand, const Shape& result) {
  return operand.constant.defined() && varies_only_by_column(op, operand, result);
}

inline const Contraction& contraction_of(const StepRequest& request) {
  return dynamic_cast<const Contraction&>(*request.op);
}

}  // namespace blocq

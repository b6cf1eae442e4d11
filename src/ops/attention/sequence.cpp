#include "ops/attention/sequence.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

namespace blocq {
namespace {

using enum FusedAttention::Input;

/// Clamps to the finite floats. An infinite factor would turn a zero into NaN; the largest finite one keeps
/// it zero.
float finite(double factor) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  return static_cast<float>(std::clamp(factor, -kLargest, kLargest));
}

/// For values in units of `unit`.
StepRounding rounding_to(const Quantization& quantization, double unit) {
  return {finite(unit / quantization.scale),
          static_cast<float>(quantization.lowest() - quantization.zero_point),
          static_cast<float>(quantization.highest() - quantization.zero_point)};
}

template <class T>
T scalar_at(std::span<const void* const> inputs, std::size_t index, T otherwise) {
  return index < inputs.size() && inputs[index] ? *static_cast<const T*>(inputs[index]) : otherwise;
}

}  // namespace

AttentionSequence::AttentionSequence(const FusedAttention& op, std::span<const void* const> inputs) {
  const AttentionParams& params = op.params();
  std::array<double, 3> units{};
  for (const std::size_t i : {kQuery, kKey, kValue}) {
    const AttentionOperand& operand = params.operands[i];
    units[i] = (operand.stored ? operand.stored->scale : 1.0) * scalar_at(inputs, kFirstFactor + i, 1.0F);
    if (!operand.rounding) continue;
    operand_roundings[i] = rounding_to(*operand.rounding, units[i]);
    units[i] = operand.rounding->scale;
  }

  double factor = add_stages(params, inputs, params.scale * units[kQuery] * units[kKey]);
  // A positive factor of moderate size keeps the order of the scores, so it can be folded into the softmax's
  // exponent.
  const bool can_wait = factor > 0x1p-60 && factor < 0x1p60;
  if (!can_wait || (stage_count_ == 0 && op.has_integer_scores()))
    stages_.at(stage_count_++) = {finite(std::exchange(factor, 1))};
  exponent_factor = static_cast<float>(factor * std::numbers::log2e);

  double weight_unit = 1;
  for (const Quantization& quantization : params.weight_roundings) {
    weight_roundings_.at(weight_count_++) = rounding_to(quantization, weight_unit);
    weight_unit = quantization.scale;
  }
  result_factor = finite(weight_unit * units[kValue]);
  if (params.output) output = rounding_to(*params.output, 1);
  // Past this, a key or query index could overflow, and all keys or none are seen anyway.
  constexpr std::int64_t kFarthest = std::int64_t{1} << 61;
  causal_offset = std::clamp(scalar_at<std::int64_t>(inputs, kCausalOffset, 0), -kFarthest, kFarthest);
}

double AttentionSequence::add_stages(const AttentionParams& params, std::span<const void* const> inputs,
                                     double factor) {
  bool follows_mask = false;
  for (std::size_t i = 0; i < params.steps.size(); ++i) {
    const ScoreStep& step = params.steps[i];
    const std::size_t input = kFirstStepInput + i;
    if (step.kind == ScoreStep::Kind::Scale) {
      factor *= scalar_at(inputs, input, 1.0F);
    } else if (step.kind == ScoreStep::Kind::Round) {
      if (!std::exchange(follows_mask, false)) ++stage_count_;
      stages_.at(stage_count_ - 1).rounding = rounding_to(step.rounding, factor);
      factor = step.rounding.scale;
    } else if (input < inputs.size() && inputs[input]) {
      stages_.at(stage_count_++) = {finite(std::exchange(factor, 1)), i};
      follows_mask = true;
    }
  }
  return factor;
}

}  // namespace blocq

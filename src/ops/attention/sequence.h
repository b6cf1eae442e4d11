#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "ops/attention/attention.h"

// Attention as one sequence of float32 operations. The fast and the portable kernel both follow it exactly,
// because rounding one score or weight differently could move a quantized result by many steps.
//
// A quantized value is kept as an integer less its zero point, and its scale is folded into the next
// multiplication.
namespace blocq {

/// The softmax takes the keys in tiles of this many. It decides the order of the sums, so it is the same on
/// every CPU.
inline constexpr std::int64_t kKeysPerTile = 72;

/// round(clamp(x * multiplier, lowest, highest)), where NaN gives `lowest`.
struct StepRounding {
  float multiplier = 1;
  float lowest = 0;
  float highest = 0;
};

/// Does the work of one or more steps: x * factor, then the mask, then the rounding. An Add is one fma.
/// With a rounding but no mask, the factor is a part of the rounding's multiplier instead.
struct ScoreStage {
  float factor = 1;
  /// The step whose mask it applies.
  std::optional<std::size_t> mask;
  std::optional<StepRounding> rounding;
};

/// The constants of one call.
class AttentionSequence {
 public:
  /// `inputs` has the elements of each of the node's inputs, or null if it is left out.
  AttentionSequence(const FusedAttention& op, std::span<const void* const> inputs);

  /// At least one if the scores are integer sums.
  std::span<const ScoreStage> stages() const { return {stages_.data(), stage_count_}; }
  /// The first one's multiplier is divided by the softmax's total.
  std::span<const StepRounding> weight_roundings() const { return {weight_roundings_.data(), weight_count_}; }

  /// The roundings of Q, K and V. They apply to the stored values less their zero points.
  std::array<std::optional<StepRounding>, 3> operand_roundings;
  /// The softmax's terms are 2^((score - largest) * exponent_factor). It is positive.
  float exponent_factor = 1;
  /// Multiplies the second product.
  float result_factor = 1;
  std::optional<StepRounding> output;
  std::int64_t causal_offset = 0;

 private:
  /// Fills `stages_`, and returns the factor by which the scores must still be multiplied.
  double add_stages(const AttentionParams& params, std::span<const void* const> inputs, double factor);

  std::array<ScoreStage, AttentionParams::kMostSteps + 1> stages_;
  std::size_t stage_count_ = 0;
  std::array<StepRounding, AttentionParams::kMostWeightRoundings> weight_roundings_;
  std::size_t weight_count_ = 0;
};

/// How a softmax's term 2^(d * f) is computed, for d <= 0 and f > 0.
namespace softmax_term {

/// fma(d, f, kRounder) has the nearest integer n in its low bits, biased as a float's exponent is.
inline constexpr float kRounder = 0x1.8p23F + 127;
/// A term whose n is below -90 counts as zero. Its products could be subnormal numbers, which are slow.
inline constexpr float kLowestRounded = kRounder - 90;
/// 2^r for |r| <= 1/2, the highest power first.
inline constexpr std::array kPolynomial = {0.00133335602F, 0.00966625754F, 0.0555050038F,
                                           0.240223512F,   0.693147123F,   1.0F};

}  // namespace softmax_term

}  // namespace blocq

#pragma once

#include <array>
#include <optional>
#include <vector>

#include "ir/op.h"
#include "ir/quantization.h"

// Attention in the one form that every exporter's and quantizer's graphs are rewritten to:
// clang-format off
//   scores  = steps(scale * Q K^T)           scales, masks and roundings, in the model's order
//   weights = roundings(softmax(scores))
//   result  = quantize(weights V)
// clang-format on
// Q, K, V and the result are [batch, heads, tokens, features], or lack the batch. Each may lie in memory with
// its axes in any order. Batches and heads broadcast, as do the masks and the scores to each other.
namespace blocq {

/// How Q, K or V follows from its input. The members apply in this order.
struct AttentionOperand {
  /// Whether there is a repeat, and what a 0 in the shape of its Reshape means (ONNX's `allowzero`).
  enum class Repeat : std::uint8_t { No, ZeroCopiesSize, ZeroIsZero };

  /// As the permutation of a Transpose.
  Ints axes = {0, 2, 1, 3};
  /// K and V only: the Unsqueeze, Expand and Reshape with which exporters repeat heads. The last two take
  /// their shapes from inputs, so only a call can prove that they do nothing else.
  Repeat repeat = Repeat::No;
  /// How to dequantize an 8-bit input. The operand's factor, if it has one, multiplies the result.
  std::optional<Quantization> stored;
  std::optional<Quantization> rounding;

  /// How the operand is quantized when it is multiplied. Empty if it is float32 then.
  const std::optional<Quantization>& quantization() const { return rounding ? rounding : stored; }
};

/// Something that the model does to the scores. One whose input is left out does nothing.
struct ScoreStep {
  enum class Kind : std::uint8_t {
    /// Adds a float32 mask.
    Add,
    /// Multiplies by a float32 with one element.
    Scale,
    /// Quantizes and dequantizes. It has no input.
    Round,
    /// Puts `fill` where a boolean mask is false, or where it is true.
    FillUnless,
    FillWhere,
  };

  Kind kind = Kind::Add;
  Quantization rounding;
  float fill = 0;

  bool masks() const { return kind != Kind::Scale && kind != Kind::Round; }
};

struct AttentionParams {
  static constexpr std::size_t kMostSteps = 8;
  static constexpr std::size_t kMostWeightRoundings = 3;

  float scale = 1;
  /// Q, K and V.
  std::array<AttentionOperand, 3> operands;
  std::vector<ScoreStep> steps = {ScoreStep()};
  /// After the steps, query i sees only the keys up to i plus the causal offset.
  bool causal = false;
  /// Whether K and V may have fewer heads than Q. Each then serves as many neighbouring heads of Q.
  bool grouped = false;
  /// Whether a mask may have fewer keys than K. The keys past its end are then hidden.
  bool short_masks = false;
  /// Whether a query whose softmax is NaN, as it is if it sees no key, gets weights of zero.
  bool zeroes_nan = false;
  std::vector<Quantization> weight_roundings;
  std::optional<Quantization> output;
  /// As the permutation of a Transpose that follows.
  Ints result_axes = {0, 2, 1, 3};
};

class FusedAttention final : public Op {
 public:
  /// All but the first three may be left out.
  enum Input : std::uint8_t {
    kQuery,
    kKey,
    kValue,
    /// One input for each of AttentionParams::steps.
    kFirstStepInput,
    /// A factor for each of Q, K and V: float32, one element.
    kFirstFactor = kFirstStepInput + AttentionParams::kMostSteps,
    /// The shapes that Expand and Reshape take in a repeat: K's two, then V's.
    kFirstRepeatShape = kFirstFactor + 3,
    /// int64, one element: how many keys precede the first query's own.
    kCausalOffset = kFirstRepeatShape + 4,
    kInputCount,
  };

  static constexpr std::size_t expansion_input(std::size_t operand) {
    return kFirstRepeatShape + 2 * (operand - kKey);
  }

  explicit FusedAttention(AttentionParams params);

  const AttentionParams& params() const { return params_; }
  /// Whether Q K^T, and the weights times V, are products of 8-bit integers.
  bool has_integer_scores() const;
  bool has_integer_weights() const;
  /// The part of macs() that is in integer products.
  std::int64_t integer_macs(Inputs inputs) const;

  std::vector<DType> result_types(InputTypes inputs) const override;
  std::vector<Shape> result_shapes(Inputs inputs) const override;
  bool shapes_depend_on(std::size_t input) const override;
  bool is_contraction() const override { return true; }
  std::int64_t macs(Inputs inputs) const override;
  ShapeFacts result_facts(const InputFacts& inputs, std::size_t output) const override;
  void run(Inputs inputs, Outputs outputs) const override;

 private:
  AttentionParams params_;
};

}  // namespace blocq

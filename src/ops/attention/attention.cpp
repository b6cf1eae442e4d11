#include "ops/attention/attention.h"

#include <algorithm>

#include "ir/traits.h"
#include "ops/attention/shape.h"
#include "ops/fused/spec.h"
#include "ops/support/checks.h"
#include "ops/support/shapes.h"

// An attribute that is left out takes its default from AttentionParams. Older compiled files, which have only
// `scale`, rely on that.
namespace blocq {
namespace {

using enum FusedAttention::Input;
using Kind = ScoreStep::Kind;

constexpr std::array<std::string_view, 3> kOperandNames = {"query", "key", "value"};
/// In the order of their enums.
constexpr std::array<std::string_view, 5> kStepNames = {"add", "scale", "round", "fill_unless", "fill_where"};
constexpr std::array<std::string_view, 3> kRepeatNames = {"no", "zero_copies_size", "zero_is_zero"};

bool fills(Kind kind) { return kind == Kind::FillUnless || kind == Kind::FillWhere; }

OpSpec spec_of(const AttentionParams& params) {
  Attributes attributes = {{"scale", params.scale}, {"result_axes", params.result_axes}};
  for (std::size_t i = 0; i < params.operands.size(); ++i) {
    const AttentionOperand& operand = params.operands[i];
    attributes.set(str(kOperandNames[i], "_axes"), operand.axes);
    if (operand.repeat != AttentionOperand::Repeat::No) {
      attributes.set(str(kOperandNames[i], "_repeat"),
                     std::string(kRepeatNames.at(static_cast<std::size_t>(operand.repeat))));
    }
    write_quantization(attributes, str(kOperandNames[i], '_'), operand.stored);
    write_quantization(attributes, str(kOperandNames[i], "_rounding_"), operand.rounding);
  }
  Strings steps;
  for (const ScoreStep& step : params.steps) {
    const std::string prefix = str("step", steps.size(), '_');
    if (step.kind == Kind::Round) write_quantization(attributes, prefix, step.rounding);
    if (fills(step.kind)) attributes.set(prefix + "fill", step.fill);
    steps.emplace_back(kStepNames.at(static_cast<std::size_t>(step.kind)));
  }
  attributes.set("steps", std::move(steps));
  for (const auto& [name, set] : {std::pair("causal", params.causal),
                                  {"grouped", params.grouped},
                                  {"short_masks", params.short_masks},
                                  {"zeroes_nan", params.zeroes_nan}}) {
    if (set) attributes.set(name, std::int64_t{1});
  }
  for (std::size_t i = 0; i < params.weight_roundings.size(); ++i)
    write_quantization(attributes, str("weights", i, '_'), params.weight_roundings[i]);
  write_quantization(attributes, "output_", params.output);
  return fused_spec("FusedAttention", std::move(attributes));
}

ScoreStep read_step(OpReader& reader, const std::string& name, const std::string& prefix) {
  const auto* found = std::ranges::find(kStepNames, name);
  if (found == kStepNames.end()) fail("attribute 'steps' has the unknown step ", quote(name));
  ScoreStep step{static_cast<Kind>(found - kStepNames.begin())};
  if (fills(step.kind)) step.fill = reader.required<float>(prefix + "fill");
  if (step.kind == Kind::Round) {
    reader.required<std::string>(prefix + "type");
    step.rounding = *read_quantization(reader, prefix);
  }
  return step;
}

std::unique_ptr<Op> read_attention(OpReader& reader) {
  AttentionParams params{reader.required<float>("scale")};
  for (std::size_t i = 0; i < params.operands.size(); ++i) {
    AttentionOperand& operand = params.operands[i];
    operand.axes = reader.integers(str(kOperandNames[i], "_axes"), operand.axes);
    operand.repeat = static_cast<AttentionOperand::Repeat>(
        reader.choice(str(kOperandNames[i], "_repeat"), {kRepeatNames[0], kRepeatNames[1], kRepeatNames[2]}));
    operand.stored = read_quantization(reader, str(kOperandNames[i], '_'));
    operand.rounding = read_quantization(reader, str(kOperandNames[i], "_rounding_"));
  }
  if (const auto* names = reader.find<Strings>("steps")) {
    params.steps.clear();
    for (const std::string& name : *names)
      params.steps.push_back(read_step(reader, name, str("step", params.steps.size(), '_')));
  }
  params.causal = reader.flag("causal", false);
  params.grouped = reader.flag("grouped", false);
  params.short_masks = reader.flag("short_masks", false);
  params.zeroes_nan = reader.flag("zeroes_nan", false);
  while (const auto rounding = read_quantization(reader, str("weights", params.weight_roundings.size(), '_')))
    params.weight_roundings.push_back(*rounding);
  params.output = read_quantization(reader, "output_");
  params.result_axes = reader.integers("result_axes", params.result_axes);
  return std::make_unique<FusedAttention>(std::move(params));
}

const OpRegistration kRegistration = {fused_definition("FusedAttention", 3, kInputCount, read_attention)};

void check(const AttentionParams& params) {
  const Ints all_axes = axes_in_order(std::ssize(params.result_axes));
  if (all_axes.size() != 3 && all_axes.size() != 4) fail("its result must have 3 or 4 axes");
  for (const Ints& axes : {params.operands[kQuery].axes, params.operands[kKey].axes,
                           params.operands[kValue].axes, params.result_axes}) {
    if (!std::ranges::is_permutation(axes, all_axes))
      fail(axes, " is no order of ", all_axes.size(), " axes");
  }
  for (const std::size_t i : {kQuery, kKey, kValue}) {
    if (params.operands[i].repeat != AttentionOperand::Repeat::No && (i == kQuery || all_axes.size() != 4))
      fail("only the heads of a K or V with 4 axes can be repeated");
  }
  if (params.steps.size() > AttentionParams::kMostSteps ||
      params.weight_roundings.size() > AttentionParams::kMostWeightRoundings) {
    fail("it has too many steps or roundings");
  }
}

}  // namespace

FusedAttention::FusedAttention(AttentionParams params) : Op(spec_of(params)), params_(std::move(params)) {
  check(params_);
}

bool FusedAttention::has_integer_scores() const {
  return params_.operands[kQuery].quantization() && params_.operands[kKey].quantization();
}

bool FusedAttention::has_integer_weights() const {
  return !params_.weight_roundings.empty() && params_.operands[kValue].quantization();
}

std::vector<DType> FusedAttention::result_types(InputTypes inputs) const {
  // The type that each input must have, or Undefined if the input must be left out.
  std::array<DType, kInputCount> wanted{};
  for (const std::size_t i : {kQuery, kKey, kValue}) {
    wanted[i] = stored_type(params_.operands[i].stored);
    wanted[kFirstFactor + i] = DType::Float32;
    if (params_.operands[i].repeat == AttentionOperand::Repeat::No) continue;
    for (const std::size_t input : {expansion_input(i), expansion_input(i) + 1}) {
      wanted.at(input) = DType::Int64;
      if (type_at(inputs, input) == DType::Undefined) fail("input ", input, " is required but missing");
    }
  }
  for (std::size_t input = kFirstStepInput; const ScoreStep& step : params_.steps) {
    if (step.kind != Kind::Round) wanted.at(input) = fills(step.kind) ? DType::Bool : DType::Float32;
    ++input;
  }
  if (params_.causal) wanted[kCausalOffset] = DType::Int64;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == DType::Undefined) continue;
    if (wanted.at(i) == DType::Undefined) fail("it has no use for input ", i);
    require_type(inputs[i], wanted[i], i <= kValue ? str("the ", kOperandNames[i]) : str("input ", i));
  }
  return {stored_type(params_.output)};
}

std::vector<Shape> FusedAttention::result_shapes(Inputs inputs) const {
  return {AttentionShape(params_, inputs).result};
}

bool FusedAttention::shapes_depend_on(std::size_t input) const {
  return input >= kFirstRepeatShape && input < kCausalOffset;
}

ShapeFacts FusedAttention::result_facts(const InputFacts& /*inputs*/, std::size_t /*output*/) const {
  return ShapeFacts::of_rank(std::ssize(params_.result_axes));
}

std::int64_t FusedAttention::macs(Inputs inputs) const {
  const AttentionShape shape(params_, inputs);
  return saturating_multiply(shape.score_count(), shape.features + shape.value_features);
}

std::int64_t FusedAttention::integer_macs(Inputs inputs) const {
  const AttentionShape shape(params_, inputs);
  return saturating_multiply(shape.score_count(), (has_integer_scores() ? shape.features : 0) +
                                                      (has_integer_weights() ? shape.value_features : 0));
}

}  // namespace blocq

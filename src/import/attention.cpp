#include "import/attention.h"

#include <limits>

#include "ops/attention/attention.h"

namespace blocq {
namespace {

/// The operator's own.
enum Input : std::uint8_t { kQ, kK, kV, kMask, kPastKey, kPastValue, kUnpaddedLengths, kInputs };

constexpr int kOpsetWithShortMasks = 24;

std::int64_t integer(const OpSpec& spec, std::string_view name, std::int64_t otherwise = 0) {
  return spec.attributes.get(name, otherwise);
}

bool has_fused_form(const Graph& graph, const OpSpec& spec, const ValueIds& inputs) {
  for (const Input input : {kQ, kK, kV}) {
    if (graph.type_of(inputs[input]) != DType::Float32) return false;
  }
  const DType mask = graph.type_of(inputs[kMask]);
  constexpr auto kFloat = static_cast<std::int64_t>(DType::Float32);
  return (mask == DType::Undefined || mask == DType::Bool || mask == DType::Float32) &&
         (inputs[kPastKey] == kNoValue) == (inputs[kPastValue] == kNoValue) &&
         (integer(spec, "q_num_heads") > 0) == (integer(spec, "kv_num_heads") > 0) &&
         inputs[kUnpaddedLengths] == kNoValue && spec.output_count <= 3 &&
         spec.attributes.get("softcap", 0.0F) == 0 && integer(spec, "softmax_precision", kFloat) == kFloat;
}

ValueId swap_heads_and_tokens(Emitter& emit, ValueId value) {
  return emit.add("Transpose", {value}, {{"perm", Ints{0, 2, 1, 3}}});
}

/// From [batch, tokens, heads x features].
ValueId split_heads(Emitter& emit, ValueId value, std::int64_t heads) {
  const ValueId leading = emit.add("Shape", {value}, {{"end", std::int64_t{-1}}});
  const ValueId shape =
      emit.add("Concat", {leading, emit.integers({heads, -1})}, {{"axis", std::int64_t{0}}});
  return swap_heads_and_tokens(emit, emit.add("Reshape", {value, shape}));
}

ValueId size_of_axis(Emitter& emit, ValueId value, std::int64_t axis) {
  return emit.add("Shape", {value}, {{"start", axis}, {"end", axis + 1}});
}

ValueId scale_of(Emitter& emit, const OpSpec& spec, ValueId query) {
  if (const auto* scale = spec.attributes.find<float>("scale")) return emit.constant(make_scalar(*scale));
  const ValueId features =
      emit.add("Cast", {size_of_axis(emit, query, 3)}, {{"to", static_cast<std::int64_t>(DType::Float32)}});
  return emit.add("Reciprocal", {emit.add("Sqrt", {features})});
}

}  // namespace

std::optional<ValueIds> expand_attention(Emitter& emit, const OpSpec& spec, ValueIds inputs) {
  inputs.resize(kInputs, kNoValue);
  if (!has_fused_form(emit.graph(), spec, inputs)) return std::nullopt;

  const bool has_joined_heads = integer(spec, "q_num_heads") > 0;
  const bool has_past = inputs[kPastKey] != kNoValue;
  ValueIds fused(FusedAttention::kInputCount, kNoValue);
  AttentionParams params{.causal = integer(spec, "is_causal") != 0,
                         .grouped = true,
                         .short_masks = spec.opset >= kOpsetWithShortMasks,
                         .result_axes = {0, 1, 2, 3}};
  for (const Input input : {kQ, kK, kV}) {
    params.operands[input].axes = params.result_axes;
    ValueId& operand = fused[input] = inputs[input];
    if (has_joined_heads)
      operand = split_heads(emit, operand, integer(spec, input == kQ ? "q_num_heads" : "kv_num_heads"));
    if (has_past && input != kQ)
      operand = emit.add("Concat", {inputs[input == kK ? kPastKey : kPastValue], operand},
                         {{"axis", std::int64_t{2}}});
  }
  params.steps = {{ScoreStep::Kind::Scale}, {ScoreStep::Kind::Add}};
  if (emit.graph().type_of(inputs[kMask]) == DType::Bool)
    params.steps[1] = {ScoreStep::Kind::FillUnless, {}, -std::numeric_limits<float>::infinity()};
  fused[FusedAttention::kFirstStepInput] = scale_of(emit, spec, fused[kQ]);
  fused[FusedAttention::kFirstStepInput + 1] = inputs[kMask];
  if (params.causal && has_past)
    fused[FusedAttention::kCausalOffset] = size_of_axis(emit, inputs[kPastKey], 2);

  ValueIds outputs = emit.add(std::make_shared<FusedAttention>(std::move(params)), fused);
  if (has_joined_heads)
    outputs[0] = emit.add("Reshape", {swap_heads_and_tokens(emit, outputs[0]), emit.integers({0, 0, -1})});
  for (std::size_t present = kK; present < spec.output_count; ++present)
    outputs.push_back(emit.add("Identity", {fused[present]}));
  return outputs;
}

}  // namespace blocq

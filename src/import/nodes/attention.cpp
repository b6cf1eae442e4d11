#include "import/nodes/attention.h"

#include <limits>

#include "ops/attention/attention.h"
#include "ops/attention/cached.h"

namespace blocq {
namespace {

/// The inputs of ONNX's Attention.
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
         spec.attributes.get("softcap", 0.0F) >= 0 && integer(spec, "softmax_precision", kFloat) == kFloat;
}

ValueId swap_heads_and_tokens(Emitter& emit, ValueId value) {
  return emit.add("Transpose", {value}, {{"perm", Ints{0, 2, 1, 3}}});
}

ValueIds attend_with_cache(Emitter& emit, const Attending& parts) {
  ValueIds inputs = {parts.query, parts.key, parts.value, parts.past_key, parts.past_value};
  inputs.resize(CachedAttention::kInputCount, kNoValue);
  inputs[CachedAttention::kMask] = parts.mask;
  inputs[CachedAttention::kFactor] = parts.factor;
  const CachedAttentionParams params{.scale = 1,
                                     .softcap = parts.softcap,
                                     .causal = parts.causal,
                                     .short_masks = parts.short_masks,
                                     .zeroes_nan = parts.mask != kNoValue};
  return emit.add(std::make_shared<CachedAttention>(params), inputs);
}

/// Appends to the past with plain Concats, as exporters do. The partitioner turns those into a
/// CachedAttention.
ValueIds attend_to_concats(Emitter& emit, const Attending& parts) {
  const auto after = [&](ValueId past, ValueId rows) {
    return past == kNoValue ? rows : emit.add("Concat", {past, rows}, {{"axis", std::int64_t{2}}});
  };
  ValueIds inputs = {parts.query, after(parts.past_key, parts.key), after(parts.past_value, parts.value),
                     parts.factor, parts.mask};
  inputs.resize(FusedAttention::kInputCount, kNoValue);
  if (parts.causal) {
    inputs[FusedAttention::kCausalOffset] =
        parts.past_key == kNoValue ? parts.causal_offset : emit.size_of_axis(parts.past_key, 2);
  }
  AttentionParams params{.steps = {{ScoreStep::Kind::Scale}, {ScoreStep::Kind::Add}},
                         .causal = parts.causal,
                         .grouped = true,
                         .short_masks = parts.short_masks,
                         // A padding token's query may have every key masked, and its NaN would spread over
                         // the whole sequence in the next layer.
                         .zeroes_nan = parts.mask != kNoValue,
                         .result_axes = {0, 1, 2, 3}};
  for (AttentionOperand& operand : params.operands) operand.axes = params.result_axes;
  if (emit.graph().type_of(parts.mask) == DType::Bool)
    params.steps[1] = {ScoreStep::Kind::FillUnless, {}, -std::numeric_limits<float>::infinity()};
  return {emit.add(std::make_shared<FusedAttention>(std::move(params)), inputs)[0],
          emit.add("Identity", {inputs[kK]}), emit.add("Identity", {inputs[kV]})};
}

}  // namespace

ValueIds attend(Emitter& emit, const Attending& parts) {
  const bool has_narrow_past =
      parts.past_key != kNoValue && emit.graph().type_of(parts.past_key) != DType::Float32;
  return (parts.softcap > 0 || has_narrow_past ? attend_with_cache : attend_to_concats)(emit, parts);
}

ValueId split_heads(Emitter& emit, ValueId value, std::int64_t heads) {
  const ValueId leading = emit.add("Shape", {value}, {{"end", std::int64_t{-1}}});
  const ValueId shape =
      emit.add("Concat", {leading, emit.integers({heads, -1})}, {{"axis", std::int64_t{0}}});
  return swap_heads_and_tokens(emit, emit.add("Reshape", {value, shape}));
}

ValueId join_heads(Emitter& emit, ValueId value) {
  return emit.add("Reshape", {swap_heads_and_tokens(emit, value), emit.integers({0, 0, -1})});
}

ValueId usual_factor(Emitter& emit, ValueId query, std::int64_t heads) {
  const ValueId width = emit.cast(emit.size_of_axis(query, -1), DType::Float32);
  const ValueId features = emit.add("Div", {width, emit.number(static_cast<float>(heads), width)});
  return emit.add("Reciprocal", {emit.add("Sqrt", {features})});
}

std::optional<ValueIds> expand_attention(Emitter& emit, const OpSpec& spec, ValueIds inputs) {
  inputs.resize(kInputs, kNoValue);
  if (!has_fused_form(emit.graph(), spec, inputs)) return std::nullopt;

  const std::int64_t joined_heads = integer(spec, "q_num_heads");
  const auto operand = [&](Input input) {
    if (joined_heads <= 0) return inputs[input];
    return split_heads(emit, inputs[input], input == kQ ? joined_heads : integer(spec, "kv_num_heads"));
  };
  const auto* scale = spec.attributes.find<float>("scale");
  ValueIds outputs =
      attend(emit, {.query = operand(kQ),
                    .key = operand(kK),
                    .value = operand(kV),
                    .factor = scale ? emit.constant(make_scalar(*scale))
                                    : usual_factor(emit, inputs[kQ], joined_heads > 0 ? joined_heads : 1),
                    .mask = inputs[kMask],
                    .past_key = inputs[kPastKey],
                    .past_value = inputs[kPastValue],
                    .causal = integer(spec, "is_causal") != 0,
                    .short_masks = spec.opset >= kOpsetWithShortMasks,
                    .softcap = spec.attributes.get("softcap", 0.0F)});
  if (joined_heads > 0) outputs[0] = join_heads(emit, outputs[0]);
  return outputs;
}

}  // namespace blocq

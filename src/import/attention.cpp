#include "import/attention.h"

#include <algorithm>
#include <limits>

#include "ops/attention/attention.h"
#include "ops/attention/cached.h"
#include "ops/attention/mask_index.h"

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
         spec.attributes.get("softcap", 0.0F) >= 0 && integer(spec, "softmax_precision", kFloat) == kFloat;
}

void refuse_unless_zero(OpReader& reader, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (reader.integer(name, 0) != 0) fail("attribute ", quote(name), " is not supported unless it is 0");
  }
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

ValueId join_heads(Emitter& emit, ValueId value) {
  return emit.add("Reshape", {swap_heads_and_tokens(emit, value), emit.integers({0, 0, -1})});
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

/// This and attend() take Q, K and V with their heads first, and give the result so.
ValueIds attend_with_softcap(Emitter& emit, const OpSpec& spec, const ValueIds& inputs) {
  ValueIds cached(CachedAttention::kInputCount, kNoValue);
  std::copy_n(inputs.begin(), 3, cached.begin());
  cached[CachedAttention::kPastKey] = inputs[kPastKey];
  cached[CachedAttention::kPastValue] = inputs[kPastValue];
  cached[CachedAttention::kMask] = inputs[kMask];
  cached[CachedAttention::kFactor] = scale_of(emit, spec, inputs[kQ]);
  const CachedAttentionParams params{.scale = 1,
                                     .softcap = spec.attributes.get("softcap", 0.0F),
                                     .causal = integer(spec, "is_causal") != 0,
                                     .short_masks = spec.opset >= kOpsetWithShortMasks,
                                     .zeroes_nan = inputs[kMask] != kNoValue};
  return emit.add(std::make_shared<CachedAttention>(params), cached);
}

/// The partitioner finds the cache in this form, as it does where exporters spell it out.
ValueIds attend(Emitter& emit, const OpSpec& spec, const ValueIds& inputs) {
  const bool has_past = inputs[kPastKey] != kNoValue;
  ValueIds fused(FusedAttention::kInputCount, kNoValue);
  AttentionParams params{.causal = integer(spec, "is_causal") != 0,
                         .grouped = true,
                         .short_masks = spec.opset >= kOpsetWithShortMasks,
                         .result_axes = {0, 1, 2, 3}};
  for (const Input input : {kQ, kK, kV}) {
    params.operands[input].axes = params.result_axes;
    fused[input] = inputs[input];
    if (has_past && input != kQ)
      fused[input] = emit.add("Concat", {inputs[input == kK ? kPastKey : kPastValue], inputs[input]},
                              {{"axis", std::int64_t{2}}});
  }

  // A query of padding sees no key. NaN from it would reach its whole sequence in the next layer.
  params.zeroes_nan = inputs[kMask] != kNoValue;
  params.steps = {{ScoreStep::Kind::Scale}, {ScoreStep::Kind::Add}};
  if (emit.graph().type_of(inputs[kMask]) == DType::Bool)
    params.steps[1] = {ScoreStep::Kind::FillUnless, {}, -std::numeric_limits<float>::infinity()};
  fused[FusedAttention::kFirstStepInput] = scale_of(emit, spec, fused[kQ]);
  fused[FusedAttention::kFirstStepInput + 1] = inputs[kMask];
  if (params.causal && has_past)
    fused[FusedAttention::kCausalOffset] = size_of_axis(emit, inputs[kPastKey], 2);

  ValueIds outputs = emit.add(std::make_shared<FusedAttention>(std::move(params)), fused);
  for (std::size_t present = kK; present < spec.output_count; ++present)
    outputs.push_back(emit.add("Identity", {fused[present]}));
  return outputs;
}

}  // namespace

std::optional<ValueIds> expand_attention(Emitter& emit, const OpSpec& spec, ValueIds inputs) {
  inputs.resize(kInputs, kNoValue);
  if (!has_fused_form(emit.graph(), spec, inputs)) return std::nullopt;

  const bool has_joined_heads = integer(spec, "q_num_heads") > 0;
  for (const Input input : {kQ, kK, kV}) {
    if (has_joined_heads)
      inputs[input] =
          split_heads(emit, inputs[input], integer(spec, input == kQ ? "q_num_heads" : "kv_num_heads"));
  }
  ValueIds outputs =
      (spec.attributes.get("softcap", 0.0F) > 0 ? attend_with_softcap : attend)(emit, spec, inputs);
  if (has_joined_heads) outputs[0] = join_heads(emit, outputs[0]);
  return outputs;
}

ValueIds expand_joined_attention(Emitter& emit, OpReader& reader, ValueId joined, ValueId mask_index,
                                 ValueId past) {
  refuse_unless_zero(reader, {"do_rotary", "past_present_share_buffer"});
  const std::int64_t heads = reader.required<std::int64_t>("num_heads");
  if (heads < 1) fail("attribute 'num_heads' is ", heads, ", but must be positive");
  OpSpec standard{.attributes = {{"is_causal", reader.integer("unidirectional", 0)}}, .output_count = 3};
  if (const float scale = reader.number("scale", 0); scale != 0) standard.attributes.set("scale", scale);

  ValueIds inputs = emit.add(make_op("Split", {{"axis", -1}, {"num_outputs", 3}}, 3), {joined});
  for (ValueId& operand : inputs) operand = split_heads(emit, operand, heads);
  inputs.resize(kInputs, kNoValue);
  ValueId keys = inputs[kK];
  if (past != kNoValue) {
    for (const std::int64_t i : {0, 1})
      inputs[kPastKey + i] = emit.add("Gather", {past, emit.constant(make_scalar(i))});
    keys = emit.add("Concat", {inputs[kPastKey], keys}, {{"axis", 2}});
  }
  const OpPtr to_mask = make_mask_from_index(reader.number("mask_filter_value", -10000));
  if (mask_index != kNoValue) inputs[kMask] = emit.add(to_mask, {mask_index, keys})[0];

  const ValueIds outputs = attend(emit, standard, inputs);
  const auto stacked = [&](ValueId present) { return emit.add("Unsqueeze", {present, emit.integers({0})}); };
  return {join_heads(emit, outputs[0]),
          emit.add("Concat", {stacked(outputs[1]), stacked(outputs[2])}, {{"axis", 0}})};
}

ValueIds expand_group_query_attention(Emitter& emit, OpReader& reader, ValueIds inputs) {
  using Cached = CachedAttention;
  const CachedAttentionParams params{.heads = reader.required<std::int64_t>("num_heads"),
                                     .cache_heads = reader.required<std::int64_t>("kv_num_heads"),
                                     .scale = reader.number("scale", 0),
                                     .softcap = std::max(reader.number("softcap", 0), 0.0F),
                                     .causal = reader.flag("causal", true),
                                     .window = reader.integer("local_window_size", -1),
                                     .long_masks = true,
                                     .zeroes_nan = true,
                                     .smooth = reader.integer("smooth_softmax", 0) == 1,
                                     .interleaved = reader.flag("rotary_interleaved", false)};
  if (params.heads < 1) fail("attribute 'num_heads' is ", params.heads, ", but must be positive");
  for (const std::string_view name : {"k_quant_type", "v_quant_type"}) reader.choice(name, {"NONE"});
  refuse_unless_zero(reader, {"qk_output", "sliding_window_cache"});
  // These go with the inputs that are refused next.
  for (const std::string_view name :
       {"kv_cache_bit_width", "qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"})
    reader.ignore(name);
  if (inputs.size() > Cached::kSinks + 1)
    fail("a quantized cache, norms of Q and K, and query_seqlens are not supported");

  inputs.resize(Cached::kInputCount, kNoValue);
  if (inputs[Cached::kLastPositions] == kNoValue) fail("seqlens_k is required but missing");
  if (!reader.flag("do_rotary", false)) {
    std::fill_n(inputs.begin() + Cached::kCosines, 3, kNoValue);
  } else if (inputs[Cached::kCosines] == kNoValue) {
    fail("attribute 'do_rotary' needs cos_cache and sin_cache");
  }
  return emit.add(std::make_shared<CachedAttention>(params), inputs);
}

}  // namespace blocq

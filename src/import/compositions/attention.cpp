// ONNX Runtime's attention operators.
#include "import/nodes/attention.h"

#include <algorithm>
#include <limits>

#include "import/compositions/call.h"
#include "import/compositions/parts.h"
#include "ops/attention/cached.h"
#include "ops/attention/heads_first.h"
#include "ops/attention/mask_index.h"
#include "ops/support/checks.h"

namespace blocq {
namespace {

using Call = CompositionCall;

void refuse_unless_zero(OpReader& reader, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (reader.integer(name, 0) != 0) fail("attribute ", quote(name), " is not supported unless it is 0");
  }
}

std::int64_t heads_of(Call& call) {
  const std::int64_t heads = call.reader.required<std::int64_t>("num_heads");
  if (heads < 1) fail("attribute 'num_heads' is ", heads, ", but must be positive");
  return heads;
}

/// Attention is computed in float32, as in ONNX Runtime.
ValueId widened(Call& call, ValueId value) {
  if (value == kNoValue) return value;
  require_floating(call.emit.graph().type_of(value), "each of Q, K, V and the biases");
  return call.converted(value, DType::Float32);
}

/// Sets the factor and the causal flag from the attributes. `query` is [batch, tokens, heads x features].
Attending with_attributes(Call& call, ValueId query, Attending parts) {
  const float scale = call.reader.number("scale", 0);
  parts.factor =
      scale == 0 ? usual_factor(call.emit, query, heads_of(call)) : call.emit.constant(make_scalar(scale));
  parts.causal = call.reader.flag("unidirectional", false);
  return parts;
}

/// The sum of the two kinds of mask, either of which may be left out.
ValueId mask_of(Call& call, ValueId index, ValueId bias, ValueId key, ValueId past_key) {
  const OpPtr to_mask = make_mask_from_index(call.reader.number("mask_filter_value", -10000));
  bias = widened(call, bias);
  if (index == kNoValue) return bias;
  const ValueId mask = call.emit.add(to_mask, {index, key, past_key})[0];
  return bias == kNoValue ? mask : call.emit.add("Add", {mask, bias});
}

/// Returns the result with its heads joined, and the present K and V, all converted to `type`.
ValueIds attend_as(Call& call, DType type, const Attending& parts) {
  for (const ValueId past : {parts.past_key, parts.past_value}) {
    if (past != kNoValue) require_type(call.emit.graph().type_of(past), type, "the past");
  }
  ValueIds outputs = attend(call.emit, parts);
  outputs[0] = join_heads(call.emit, outputs[0]);
  for (ValueId& output : outputs) output = call.converted(output, type);
  return outputs;
}

/// What follows the projections in Attention and QAttention, whose past and present have K and V stacked.
ValueIds attend_to_projections(Call& call, ValueIds projections, ValueId mask_index, ValueId past,
                               ValueId bias) {
  Emitter& emit = call.emit;
  refuse_unless_zero(call.reader, {"do_rotary", "past_present_share_buffer"});
  const DType type = emit.graph().type_of(projections[0]);
  for (ValueId& projection : projections) projection = widened(call, projection);
  const auto heads = [&](std::size_t i) { return split_heads(emit, projections[i], heads_of(call)); };
  const auto past_of = [&](std::int64_t i) {
    return past == kNoValue ? past : emit.add("Gather", {past, emit.constant(make_scalar(i))});
  };
  Attending parts = with_attributes(call, projections[0],
                                    {.query = heads(0),
                                     .key = heads(1),
                                     .value = heads(2),
                                     .past_key = past_of(0),
                                     .past_value = past_of(1)});
  parts.mask = mask_of(call, mask_index, bias, projections[1], parts.past_key);
  const ValueIds outputs = attend_as(call, type, parts);
  if (call.spec.output_count < 2) return {outputs[0]};
  const auto stacked = [&](ValueId present) { return emit.add("Unsqueeze", {present, emit.integers({0})}); };
  return {outputs[0], emit.add("Concat", {stacked(outputs[1]), stacked(outputs[2])}, {{"axis", 0}})};
}

/// Cuts the last axis into the parts of Q, K and V, which are equal if there are no `widths`.
ValueIds split_in_three(Emitter& emit, ValueId joined, const Ints& widths = {}) {
  if (widths.empty()) return emit.add(make_op("Split", {{"axis", -1}, {"num_outputs", 3}}, 3), {joined});
  return emit.add(make_op("Split", {{"axis", -1}}, 3), {joined, emit.integers(widths)});
}

ValueIds attention(Call& call) {
  Emitter& emit = call.emit;
  call.reader.ignore("rotary_embedding_dim");
  const Ints widths = call.reader.integers("qkv_hidden_sizes");
  if (!widths.empty() && widths.size() != 3)
    fail("attribute 'qkv_hidden_sizes' is ", widths, ", but must have 3 values");
  // Three layers, which the partitioner merges into one that writes Q, K and V apart.
  ValueIds projections = split_in_three(emit, call.input(1), widths);
  for (ValueId& projection : projections) projection = emit.add("MatMul", {call.input(0), projection});
  if (call.optional(2) != kNoValue) {
    const ValueIds biases = split_in_three(emit, call.input(2), widths);
    for (std::size_t i = 0; i < 3; ++i) projections[i] = emit.add("Add", {projections[i], biases[i]});
  }
  return attend_to_projections(call, projections, call.optional(3), call.optional(4), call.optional(5));
}

ValueIds quantized_attention(Call& call) {
  const ValueIds operands = {call.input(0), call.input(1), call.optional(6), call.optional(7)};
  const ValueId joined = call.plus_optional(scaled_matmul(call, operands, call.input(3), call.input(4)), 2);
  return attend_to_projections(call, split_in_three(call.emit, joined), call.optional(5), call.optional(8),
                               kNoValue);
}

/// MultiHeadAttention's bias, cut into those of Q, K and V. The first two are as wide as Q.
ValueIds split_bias(Emitter& emit, ValueId bias, ValueId query) {
  if (bias == kNoValue) return ValueIds(3, kNoValue);
  const ValueId width = emit.size_of_axis(query, -1);
  const ValueIds bounds = {emit.integers({0}), width, emit.add("Add", {width, width}),
                           emit.integers({std::numeric_limits<std::int64_t>::max()})};
  ValueIds parts;
  for (std::size_t i = 0; i < 3; ++i) parts.push_back(emit.add("Slice", {bias, bounds[i], bounds[i + 1]}));
  return parts;
}

/// A single query sees every key, even in a causal layer, so that a decoder can be fed all of K and V without
/// a past.
ValueId offset_of_lone_query(Call& call, ValueId query, ValueId key) {
  Emitter& emit = call.emit;
  const ValueId is_lone = emit.add("Equal", {emit.size_of_axis(query, 1), emit.integers({1})});
  return emit.add("Mul", {emit.cast(is_lone, DType::Int64), emit.size_of_axis(key, -2)});
}

ValueIds multi_head_attention(Call& call) {
  enum Input : std::uint8_t {
    kQuery,
    kKey,
    kValue,
    kBias,
    kMask,
    kScoreBias,
    kPastKey,
    kPastValue,
    kPastLength
  };
  Emitter& emit = call.emit;
  if (call.optional(kKey) == kNoValue || call.optional(kValue) == kNoValue)
    fail("Q, K and V must be separate inputs: the packed forms are not supported");
  if (call.inputs.size() > kPastLength || call.spec.output_count > 3)
    fail("past_sequence_length, cache_indirection and the output qk are not supported");
  if ((call.optional(kPastKey) == kNoValue) != (call.optional(kPastValue) == kNoValue))
    fail("past_key and past_value must be given together");

  const ValueId query = widened(call, call.input(kQuery));
  const ValueId key = widened(call, call.input(kKey));
  const ValueIds biases = split_bias(emit, widened(call, call.optional(kBias)), query);
  const OpPtr heads_first = std::make_shared<HeadsFirst>(heads_of(call));
  Attending parts = with_attributes(
      call, query,
      {.query = split_heads(emit, biases[0] == kNoValue ? query : emit.add("Add", {query, biases[0]}),
                            heads_of(call)),
       .key = emit.add(heads_first, {key, biases[1]})[0],
       .value = emit.add(heads_first, {widened(call, call.input(kValue)), biases[2]})[0],
       .mask = mask_of(call, call.optional(kMask), call.optional(kScoreBias), key, call.optional(kPastKey)),
       .past_key = call.optional(kPastKey),
       .past_value = call.optional(kPastValue)});
  if (parts.causal && parts.past_key == kNoValue)
    parts.causal_offset = offset_of_lone_query(call, query, key);
  return attend_as(call, emit.graph().type_of(call.input(kQuery)), parts);
}

ValueIds group_query_attention(Call& call) {
  using Cached = CachedAttention;
  OpReader& reader = call.reader;
  ValueIds inputs = call.inputs;
  const CachedAttentionParams params{.heads = heads_of(call),
                                     .cache_heads = reader.required<std::int64_t>("kv_num_heads"),
                                     .scale = reader.number("scale", 0),
                                     .softcap = std::max(reader.number("softcap", 0), 0.0F),
                                     .causal = reader.flag("causal", true),
                                     .window = reader.integer("local_window_size", -1),
                                     .long_masks = true,
                                     .zeroes_nan = true,
                                     .smooth = reader.integer("smooth_softmax", 0) == 1,
                                     .interleaved = reader.flag("rotary_interleaved", false)};
  for (const std::string_view name : {"k_quant_type", "v_quant_type"}) reader.choice(name, {"NONE"});
  refuse_unless_zero(reader, {"qk_output", "sliding_window_cache"});
  // These attributes matter only with the inputs that are refused below.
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
  return call.emit.add(std::make_shared<CachedAttention>(params), inputs);
}

const CompositionRegistration kRegistration = {
    {"Attention", 7, attention},
    {"GroupQueryAttention", 17, group_query_attention},
    {"MultiHeadAttention", 10, multi_head_attention},
    {"QAttention", 9, quantized_attention},
};

}  // namespace
}  // namespace blocq

// Layer norms with the sum or the embeddings before them.
#include <algorithm>
#include "import/compositions/call.h"

namespace blocq {
namespace {

using Call = CompositionCall;

ValueIds skip_layer_normalization(Call& call) {
  const ValueId sum = call.emit.add("Add", {call.plus_optional(call.input(0), 4), call.input(1)});
  ValueIds operands = {sum, call.input(2)};
  if (call.optional(3) != kNoValue) operands.push_back(call.input(3));
  const Attributes attributes = {{"epsilon", call.reader.number("epsilon", 1e-12F)}};
  // The sum follows the statistics, as a fourth output.
  ValueIds outputs = call.emit.add(
      make_op("LayerNormalization", attributes, std::min<std::size_t>(call.spec.output_count, 3)), operands);
  outputs.push_back(sum);
  return outputs;
}

ValueIds skip_rms_normalization(Call& call) {
  const ValueId sum = call.emit.add("Add", {call.plus_optional(call.input(0), 3), call.input(1)});
  const Attributes attributes = {{"epsilon", call.reader.number("epsilon", 1e-12F)}};
  const ValueIds norm =
      call.emit.add(make_op("SimplifiedLayerNormalization", attributes, 2), {sum, call.input(2)});
  // An RMS norm subtracts no mean, so the mean output is zeros.
  return {norm[0], call.scaled(norm[1], 0), norm[1], sum};
}

/// Reads input `index` as floats: the rows `ids`, or the whole tensor if `ids` is kNoValue.
using ReadWeight = ValueId (*)(Call& call, std::size_t index, ValueId ids);

ValueId stored_weight(Call& call, std::size_t index, ValueId ids) {
  return ids == kNoValue ? call.input(index) : call.emit.add("Gather", {call.input(index), ids});
}

// Only the rows that are read are dequantized, so the tables stay in 8 bits.
ValueId quantized_weight(Call& call, std::size_t index, ValueId ids) {
  constexpr std::size_t kToScale = 6;
  constexpr std::size_t kToZeroPoint = 11;
  return call.emit.add("DequantizeLinear", {stored_weight(call, index, ids), call.input(index + kToScale),
                                            call.input(index + kToZeroPoint)});
}

ValueIds embed(Call& call, ReadWeight read, ValueId positions) {
  enum Input : std::uint8_t { kIds, kSegmentIds, kWords, kPositions, kSegments, kGamma, kBeta, kMask };
  Emitter& emit = call.emit;
  const ValueId ids = call.input(kIds);
  if (positions == kNoValue) {
    const auto number = [&](std::int64_t value) { return emit.constant(make_scalar(value)); };
    positions =
        emit.add("Range", {number(0), emit.add("Gather", {emit.add("Shape", {ids}), number(1)}), number(1)});
  }
  ValueId sum = emit.add("Add", {read(call, kWords, ids), read(call, kPositions, positions)});
  if (call.optional(kSegments) != kNoValue)
    sum = emit.add("Add", {sum, read(call, kSegments, call.input(kSegmentIds))});
  const ValueId result =
      emit.add("LayerNormalization", {sum, read(call, kGamma, kNoValue), read(call, kBeta, kNoValue)},
               {{"epsilon", call.reader.number("epsilon", 1e-12F)}});
  // Without a mask, the lengths are zeros.
  const ValueId mask = call.optional(kMask) != kNoValue ? call.input(kMask) : call.scaled(ids, 0);
  const ValueId ones = emit.cast(emit.add("Equal", {mask, emit.number(1, mask)}), DType::Int32);
  return {result, emit.add("ReduceSum", {ones, emit.integers({1})}, {{"keepdims", std::int64_t{0}}}), sum};
}

ValueIds embed_layer_normalization(Call& call) {
  // This attribute only says whether the second output is wanted.
  call.reader.ignore("mask_index_type");
  return embed(call, stored_weight, call.optional(8));
}

ValueIds quantized_embed_layer_normalization(Call& call) { return embed(call, quantized_weight, kNoValue); }

const CompositionRegistration kRegistration = {
    {"EmbedLayerNormalization", 9, embed_layer_normalization},
    {"QEmbedLayerNormalization", 18, quantized_embed_layer_normalization},
    {"SkipLayerNormalization", 5, skip_layer_normalization},
    {"SkipSimplifiedLayerNormalization", 4, skip_rms_normalization},
};

}  // namespace
}  // namespace blocq

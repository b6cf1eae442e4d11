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
  // It takes out no mean, so that output is zeros.
  return {norm[0], call.scaled(norm[1], 0), norm[1], sum};
}

ValueIds embed_layer_normalization(Call& call) {
  Emitter& emit = call.emit;
  // It only says whether the second output is asked for.
  call.reader.ignore("mask_index_type");
  const ValueId ids = call.input(0);
  ValueId positions = call.optional(8);
  if (positions == kNoValue) {
    const auto number = [&](std::int64_t value) { return emit.constant(make_scalar(value)); };
    positions =
        emit.add("Range", {number(0), emit.add("Gather", {emit.add("Shape", {ids}), number(1)}), number(1)});
  }
  ValueId sum = emit.add(
      "Add", {emit.add("Gather", {call.input(2), ids}), emit.add("Gather", {call.input(3), positions})});
  if (call.optional(4) != kNoValue)
    sum = emit.add("Add", {sum, emit.add("Gather", {call.input(4), call.input(1)})});
  const ValueId result = emit.add("LayerNormalization", {sum, call.input(5), call.input(6)},
                                  {{"epsilon", call.reader.number("epsilon", 1e-12F)}});
  // Without a mask, the lengths are zeros.
  const ValueId mask = call.optional(7) != kNoValue ? call.input(7) : call.scaled(ids, 0);
  const ValueId ones = call.cast(emit.add("Equal", {mask, emit.number(1, mask)}), DType::Int32);
  return {result, emit.add("ReduceSum", {ones, emit.integers({1})}, {{"keepdims", std::int64_t{0}}}), sum};
}

const CompositionRegistration kRegistration = {
    {"EmbedLayerNormalization", 9, embed_layer_normalization},
    {"SkipLayerNormalization", 5, skip_layer_normalization},
    {"SkipSimplifiedLayerNormalization", 4, skip_rms_normalization},
};

}  // namespace
}  // namespace blocq

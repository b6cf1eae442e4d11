#include "base/dtype.h"
#include "simplify/rules.h"

namespace blocq {
namespace {

bool is_first_axis(std::int64_t axis) { return axis == 0 || axis == -2; }

}  // namespace

Outcome dequantize_gathered_rows(const GraphView& graph, const Node& node) {
  if (!node.op->is("Gather") || !is_first_axis(integer_attribute(node, "axis", 0))) return {};
  const Node* dequantize = graph.producer(node.inputs[0], "DequantizeLinear");
  if (!dequantize || !is_first_axis(integer_attribute(*dequantize, "axis", 1)) ||
      integer_attribute(*dequantize, "block_size", 0) != 0 || graph.type_of(node.inputs[0]) != DType::Float32)
    return {};
  const Tensor* table = graph.constant(dequantize->inputs[0]);
  if (!table || table->rank() != 2 || !is_8bit(table->type())) return {};
  const std::int64_t rows = table->shape()[0];
  const auto is_per_row = [&](ValueId value) {
    return graph.constant(value) && graph.constant(value)->shape() == Shape{rows};
  };
  const ValueId scale = dequantize->inputs[1];
  const ValueId zero_point = dequantize->input(2);
  if (!is_per_row(scale) || graph.type_of(scale) != DType::Float32 ||
      (zero_point != kNoValue && !is_per_row(zero_point)))
    return {};

  Patch patch(graph);
  const auto gather = [&](ValueId from) {
    return patch.add(node, make_op("Gather"), {from, node.inputs[1]});
  };
  const auto gather_column = [&](ValueId from) {
    return gather(
        patch.derive(from, "as a column", [&] { return graph.constant(from)->reshaped({rows, 1}); }));
  };
  const auto as_float = [&](ValueId value) { return patch.add(node, make_cast(DType::Float32), {value}); };
  ValueId steps = as_float(gather(dequantize->inputs[0]));
  if (zero_point != kNoValue)
    steps = patch.add(node, make_op("Sub"), {steps, as_float(gather_column(zero_point))});
  patch.replace(node.outputs[0], patch.add(node, make_op("Mul"), {steps, gather_column(scale)}));
  return patch;
}

}  // namespace blocq

#include <algorithm>

#include "simplify/rules.h"

namespace blocq {

Outcome spatial_mean_to_pool(const GraphView& graph, const Node& node) {
  if (!node.op->is("ReduceMean") || graph.type_of(node.inputs[0]) != DType::Float32) return {};
  // At rank 3 the last axis is far more often a sequence's features than a signal's time.
  const ShapeFacts data = graph.facts(node.inputs[0]);
  if (!data.has_rank(4) && !data.has_rank(5)) return {};
  Ints axes = constant_axes(graph, node).value_or(Ints{});
  for (std::int64_t& axis : axes) axis += axis < 0 ? data.min_rank : 0;
  std::ranges::sort(axes);
  if (axes != (data.min_rank == 4 ? Ints{2, 3} : Ints{2, 3, 4})) return {};

  Patch patch(graph);
  ValueId result = patch.add(node, make_op("GlobalAveragePool"), {node.inputs[0]});
  if (integer_attribute(node, "keepdims", 1) == 0) result = patch.add(node, make_op("Flatten"), {result});
  patch.replace(node.outputs[0], result);
  return patch;
}

}  // namespace blocq

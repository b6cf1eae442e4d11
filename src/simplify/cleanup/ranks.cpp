// Import does not know ranks, so it emits operators that fit several. These rules narrow them once a rank is
// proved.
#include "base/dtype.h"
#include "ops/attention/heads_first.h"
#include "ops/attention/mask_index.h"
#include "ops/tensor/any_rank_transpose.h"
#include "simplify/rules.h"

namespace blocq {
namespace {

Outcome resolve_transpose(const GraphView& graph, const Node& node, const AnyRankTranspose& op,
                          std::int64_t rank) {
  if (rank < 2) return forward(graph, node, node.inputs[0]);
  return substitute(graph, node, node, make_op("Transpose", {{"perm", op.permutation(rank)}}), node.inputs);
}

Outcome resolve_heads_first(const GraphView& graph, const Node& node, const HeadsFirst& op,
                            std::int64_t rank) {
  ValueId value = node.inputs[0];
  if (rank == 4) return forward(graph, node, value);
  if (rank != 3) return {};
  Patch patch(graph);
  if (node.input(1) != kNoValue) value = patch.add(node, make_op("Add"), node.inputs);
  const ValueId shape =
      patch.constant(node.span.name + ":shape", make_tensor({4}, Ints{0, 0, op.heads(), -1}));
  value = patch.add(node, make_op("Reshape"), {value, shape});
  patch.replace(node.outputs[0],
                patch.add(node, make_op("Transpose", {{"perm", Ints{0, 2, 1, 3}}}), {value}));
  return patch;
}

}  // namespace

Outcome resolve_by_rank(const GraphView& graph, const Node& node) {
  const ShapeFacts data = graph.facts(node.input(0));
  if (!data.exact) return {};
  if (const auto* op = node.as<AnyRankTranspose>()) return resolve_transpose(graph, node, *op, data.min_rank);
  if (const auto* op = node.as<HeadsFirst>()) return resolve_heads_first(graph, node, *op, data.min_rank);
  // A mask of rank 2 or more needs no sizes from K or the past. Without those inputs, it can be computed
  // before any layer runs.
  if (is_mask_from_index(*node.op) && data.min_rank > 1 && node.inputs.size() > 1)
    return substitute(graph, node, node, node.op, {node.inputs[0]});
  return {};
}

}  // namespace blocq

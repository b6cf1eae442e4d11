#include <algorithm>

#include "base/dtype.h"
#include "ops/random/dropout.h"
#include "simplify/rules.h"
#include "simplify/support/permutation.h"

namespace blocq {
namespace {

bool is_inference_dropout(const GraphView& graph, const Node& node) {
  if (!node.op->is("Dropout") && !is_training_dropout(*node.op)) return false;
  if (node.outputs.size() > 1 && graph.use_count(node.outputs[1]) > 0) return false;
  const Tensor* training = graph.constant(node.input(2));
  return node.input(2) == kNoValue || (training && training->size() == 1 && number_at(*training) == 0);
}

bool is_identity(const GraphView& graph, const Node& node) {
  if (node.op->is("Identity") || is_inference_dropout(graph, node)) return true;
  if (is_any(*node.op, {"Cast", "CastLike"}))
    return graph.type_of(node.inputs[0]) == graph.type_of(node.outputs[0]);
  const auto permutation = permutation_of(graph, node);
  return permutation && std::ranges::is_sorted(*permutation);
}

}  // namespace

Outcome drop_identity(const GraphView& graph, const Node& node) {
  if (!is_identity(graph, node)) return {};
  return forward(graph, node, node.inputs[0]);
}

Outcome sum_to_add(const GraphView& graph, const Node& node) {
  if (!node.op->is("Sum") || node.inputs.size() != 2) return {};
  return substitute(graph, node, node, make_op("Add"), node.inputs);
}

}  // namespace blocq

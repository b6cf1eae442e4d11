// Exporters from channels-last frameworks wrap each conv in Transposes. These rules bring them together.
#include <algorithm>
#include <numeric>

#include "base/limits.h"
#include "ops/tensor/matrix_transpose.h"
#include "simplify/activations.h"
#include "simplify/permutation.h"
#include "simplify/rules.h"

namespace blocq {

std::optional<Ints> permutation_of(const GraphView& graph, const Node& node) {
  if (!node.op->is("Transpose")) return std::nullopt;
  const ShapeFacts data = graph.facts(node.inputs[0]);
  const Ints* given = node.op->spec().attributes.find<Ints>("perm");
  if (given ? std::ssize(*given) > limits::kMaxRank : !data.exact) return std::nullopt;
  Ints reversed(data.exact ? data.min_rank : std::ssize(*given));
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  if (!given) return reversed;
  if (!std::ranges::is_permutation(*given, reversed)) return std::nullopt;
  return *given;
}

Outcome resolve_matrix_transpose(const GraphView& graph, const Node& node) {
  const auto* transpose = node.as<MatrixTranspose>();
  const ShapeFacts data = graph.facts(node.input(0));
  if (!transpose || !data.exact) return {};
  if (data.min_rank < 2) return forward(graph, node, node.inputs[0]);
  const OpPtr op = make_op("Transpose", {{"perm", transpose->permutation(data.min_rank)}});
  return substitute(graph, node, node, op, node.inputs);
}

Outcome merge_transposes(const GraphView& graph, const Node& node) {
  const Node* first = node.op->is("Transpose") ? graph.producer(node.inputs[0], "Transpose") : nullptr;
  if (!first) return {};
  const auto inner = permutation_of(graph, *first);
  auto outer = permutation_of(graph, node);
  if (!inner || !outer || inner->size() != outer->size()) return {};
  for (std::int64_t& axis : *outer) axis = (*inner)[axis];
  return substitute(graph, node, node, make_op("Transpose", {{"perm", *outer}}), first->inputs);
}

Outcome sink_transpose(const GraphView& graph, const Node& node) {
  const Node* transpose = graph.producer(node.input(0), "Transpose");
  const auto permutation = transpose ? permutation_of(graph, *transpose) : std::nullopt;
  if (!permutation) return {};
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = transpose->inputs[0];
  bool frees_one = graph.use_count(node.inputs[0]) == 1;
  if (is_any(*node.op, {"Add", "Mul"})) {
    const Node* other = graph.producer(node.inputs[1], "Transpose");
    if (!other || permutation_of(graph, *other) != permutation) return {};
    inputs[1] = other->inputs[0];
    if (!frees_one) transpose = other;
    frees_one |= graph.use_count(node.inputs[1]) == 1;
  } else if (!activation_of(graph, node)) {
    return {};
  }
  if (!frees_one) return {};
  Patch patch(graph);
  const ValueId result = patch.add(node, node.op, std::move(inputs));
  patch.replace(node.outputs[0], patch.add(*transpose, transpose->op, {result}));
  return patch;
}

}  // namespace blocq

#include <algorithm>
#include <numeric>

#include "base/dtype.h"
#include "base/limits.h"
#include "simplify/permutation.h"
#include "simplify/rules.h"

namespace blocq {
namespace {

bool is_inference_dropout(const GraphView& graph, const Node& node) {
  if (!node.op->is("Dropout") || (node.outputs.size() > 1 && graph.use_count(node.outputs[1]) > 0))
    return false;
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

std::optional<Ints> permutation_of(const GraphView& graph, const Node& node) {
  if (!node.op->is("Transpose")) return std::nullopt;
  const ShapeFacts data = graph.facts(node.inputs[0]);
  const Ints* given = node.op->spec().attributes.find<Ints>("perm");
  if (!given && !data.exact) return std::nullopt;
  Ints reversed(data.exact ? data.min_rank : given->size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  if (!given) return reversed;
  if (std::ssize(*given) > limits::kMaxRank || !std::ranges::is_permutation(*given, reversed))
    return std::nullopt;
  return *given;
}

Outcome drop_identity(const GraphView& graph, const Node& node) {
  if (!is_identity(graph, node)) return {};
  return forward(graph, node, node.inputs[0]);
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

Outcome sum_to_add(const GraphView& graph, const Node& node) {
  if (!node.op->is("Sum") || node.inputs.size() != 2) return {};
  return substitute(graph, node, node, make_op("Add"), node.inputs);
}

}  // namespace blocq

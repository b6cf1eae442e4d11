#include <unordered_map>

#include "simplify/rules.h"

namespace blocq {
namespace {

/// A key that is equal for nodes with the same result. Exporters give each copy its own scale and zero point,
/// so those are compared by value.
std::string signature(const GraphView& graph, const Node& node) {
  std::string text = str(node.op->spec().type, graph.type_of(node.outputs[0]), node.outputs.size());
  for (const auto& [name, value] : node.op->spec().attributes.entries()) {
    if (const auto* number = std::get_if<std::int64_t>(&value)) text += str(' ', name, '=', *number);
  }
  text += str(" %", node.inputs[0]);
  for (std::size_t i = 1; i < node.inputs.size(); ++i) {
    const Tensor* tensor = graph.constant(node.inputs[i]);
    if (tensor && tensor->size() == 1) {
      text += str(' ', tensor->type(), tensor->shape(),
                  std::string_view(tensor->data<char>(), tensor->byte_size()));
    } else {
      text += str(" %", node.inputs[i]);
    }
  }
  return text;
}

using FirstOutputs = std::unordered_map<std::string, ValueId>;

Outcome merge(const GraphView& graph, const Node& node, FirstOutputs& seen) {
  if (!is_any(*node.op, {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"})) return {};
  if (graph.use_count(node.inputs[0]) == 1) return {};
  ValueId& earlier = seen.try_emplace(signature(graph, node), kNoValue).first->second;
  // The earlier node may have been removed since it was seen.
  if (graph.use_count(earlier) == 0) {
    earlier = node.outputs[0];
    return {};
  }
  const Node& first = *graph.producer(earlier);
  Patch patch(graph);
  for (std::size_t i = 0; i < node.outputs.size(); ++i) patch.replace(node.outputs[i], first.outputs[i]);
  patch.set_heir(first);
  return patch;
}

}  // namespace

Rule merge_duplicates() {
  return {"merge duplicates", [seen = FirstOutputs()](const GraphView& graph, const Node& node) mutable {
            return merge(graph, node, seen);
          }};
}

}  // namespace blocq

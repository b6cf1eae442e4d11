#include "ir/graph.h"

#include <algorithm>
#include <new>

#include "base/rethrow.h"
#include "ir/registry.h"

namespace blocq {

ValueId Graph::add_input(ValueInfo info) {
  values.push_back({std::move(info), {}});
  return inputs.emplace_back(static_cast<ValueId>(values.size() - 1));
}

ValueId Graph::add_constant(std::string name, Tensor tensor) {
  const ValueId id = add_value(std::move(name), tensor.type());
  values[id].constant = std::move(tensor);
  return id;
}

ValueId Graph::add_value(std::string name, DType type) {
  values.push_back({{std::move(name), type, std::nullopt}, {}});
  return static_cast<ValueId>(values.size() - 1);
}

Node& Graph::add_node(OpPtr op, std::vector<ValueId> node_inputs, Span span) {
  Node node{std::move(op), std::move(node_inputs), {}, std::move(span), kNoRegion, {}};
  blaming(node, [&] {
    for (const DType type : checked_result_types(*node.op, types_of(node.inputs))) {
      const std::string& name = node.span.name;
      node.outputs.push_back(
          add_value(node.outputs.empty() ? name : str(name, ':', node.outputs.size()), type));
    }
  });
  return nodes.emplace_back(std::move(node));
}

void Graph::add_output(ValueId value) {
  outputs.push_back(value);
  declared_outputs.push_back(static_cast<const ValueInfo&>(values[value]));
}

std::vector<DType> Graph::types_of(const std::vector<ValueId>& ids) const {
  std::vector<DType> types(ids.size());
  std::ranges::transform(ids, types.begin(), [&](ValueId id) { return type_of(id); });
  return types;
}

std::string describe(const Node& node) {
  return str("node ", quote(node.span.name), " (", printable(node.op->spec().type), ')');
}

void blaming(const Node& node, FunctionRef<void()> action) {
  try {
    action();
  } catch (const std::exception&) {
    rethrow_in(describe(node));
  }
}

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.values.size());
  for (const ValueId id : graph.outputs) ++uses[id];
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) ++uses[id];
    }
  }
  return uses;
}

void remove_unused(Graph& graph) {
  std::vector<bool> used(graph.values.size());
  for (const ValueId id : graph.outputs) used[id] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId id) { return used[id]; })) {
      node->op.reset();
      continue;
    }
    for (const ValueId id : node->outputs) used[id] = true;
    for (const ValueId id : node->inputs) {
      if (id != kNoValue) used[id] = true;
    }
  }
  std::erase_if(graph.nodes, [](const Node& node) { return !node.op; });
  for (const ValueId id : graph.inputs) used[id] = true;

  std::vector<ValueId> new_id(graph.values.size(), kNoValue);
  ValueId kept = 0;
  for (ValueId id = 0; id < std::ssize(used); ++id) {
    if (!used[id]) continue;
    if (kept != id) graph.values[kept] = std::move(graph.values[id]);
    new_id[id] = kept++;
  }
  if (kept == std::ssize(used)) return;
  graph.values.resize(kept);
  const auto renumber = [&](std::vector<ValueId>& ids) {
    for (ValueId& id : ids) id = id == kNoValue ? kNoValue : new_id[id];
  };
  renumber(graph.inputs);
  renumber(graph.outputs);
  for (Node& node : graph.nodes) {
    renumber(node.inputs);
    renumber(node.outputs);
  }
}

}  // namespace blocq

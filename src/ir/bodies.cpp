#include "ir/bodies.h"

#include <algorithm>
#include <unordered_map>

#include "base/checkpoint.h"
#include "base/rethrow.h"
#include "ir/registry.h"

namespace blocq {
namespace {

/// Keyed by each tensor's bytes. The tensor keeps its key's memory alive.
using KnownConstants = std::unordered_multimap<std::string_view, Tensor>;

void share(Graph& graph, KnownConstants& known) {
  for (Value& value : graph.values) {
    Tensor& constant = value.constant;
    if (constant.size() == 0 || !constant.data()) continue;
    checkpoint();
    const std::string_view bytes(constant.data<char>(), constant.byte_size());
    const auto [first, last] = known.equal_range(bytes);
    const auto twin =
        std::find_if(first, last, [&](const auto& entry) { return entry.second.type() == constant.type(); });
    if (twin == last) {
      known.emplace(bytes, constant);
    } else {
      constant = twin->second.reshaped(constant.shape());
    }
  }
  change_bodies(graph, [&](Graph& body) { share(body, known); });
}

}  // namespace

std::vector<NamedBody> bodies_of(const Op& op) {
  std::vector<NamedBody> bodies;
  for (const auto& [name, value] : op.spec().attributes.entries()) {
    if (const auto* body = std::get_if<Subgraph>(&value)) bodies.push_back({name, body->get()});
  }
  return bodies;
}

bool has_bodies(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) { return !bodies_of(*node.op).empty(); });
}

void for_each_graph(const Graph& graph, FunctionRef<void(const Graph&)> visit) {
  visit(graph);
  for (const Node& node : graph.nodes) {
    for (const NamedBody& body : bodies_of(*node.op)) for_each_graph(*body.graph, visit);
  }
}

bool any_node(const Graph& graph, FunctionRef<bool(const Node&)> test) {
  bool found = false;
  for_each_graph(graph, [&](const Graph& each) { found = found || std::ranges::any_of(each.nodes, test); });
  return found;
}

void change_bodies(Node& node, FunctionRef<void(Graph&)> change) {
  Strings names;
  for (const NamedBody& body : bodies_of(*node.op)) names.emplace_back(body.name);
  if (names.empty()) return;
  const std::string description = describe(node);
  OpSpec spec = node.op->spec();
  // The old bodies are released first, so that a weight is freed as soon as the change replaces it.
  node.op.reset();
  for (const std::string& name : names) {
    Graph body = **spec.attributes.find<Subgraph>(name);
    spec.attributes.set(name, Subgraph());
    try {
      change(body);
    } catch (const Error&) {
      rethrow_in(str(description, ": in its ", printable(name)));
    }
    spec.attributes.set(name, std::make_shared<const Graph>(std::move(body)));
  }
  node.op = make_op(std::move(spec));
}

void change_bodies(Graph& graph, FunctionRef<void(Graph&)> change) {
  for (Node& node : graph.nodes) change_bodies(node, change);
}

void share_equal_constants(Graph& graph) {
  if (!has_bodies(graph)) return;
  KnownConstants known;
  share(graph, known);
}

}  // namespace blocq

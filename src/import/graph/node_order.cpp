#include "import/graph/node_order.h"

#include <algorithm>
#include <memory_resource>
#include <unordered_set>

#include "base/text.h"
#include "import/graph/name_table.h"

namespace blocq {
namespace {

std::vector<std::string_view> used_names(const onnx::NodeProto& node) {
  std::vector<std::string_view> names = captured_names(node);
  names.insert(names.end(), node.input().begin(), node.input().end());
  return names;
}

void add_free_names(const onnx::GraphProto& graph, std::vector<std::string_view>& names) {
  std::unordered_set<std::string_view> own = {""};
  for (const auto& input : graph.input()) own.insert(input.name());
  for (const auto& tensor : graph.initializer()) own.insert(tensor.name());
  for (const auto& tensor : graph.sparse_initializer()) own.insert(tensor.values().name());
  for (const auto& node : graph.node()) own.insert(node.output().begin(), node.output().end());
  const auto use = [&](std::string_view name) {
    if (!own.contains(name)) names.push_back(name);
  };
  for (const auto& node : graph.node()) std::ranges::for_each(used_names(node), use);
  for (const auto& output : graph.output()) use(output.name());
}

// For each node, the positions of the nodes that feed it. The lists share one memory resource, since many
// small allocations would fragment the heap for the graph that is built next.
using Feeders = std::pmr::vector<std::pmr::vector<int>>;

NameTable find_producers(const NodeProtos& nodes) {
  NameTable producers;
  producers.reserve(nodes.size());
  for (int i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : nodes[i].output()) {
      if (name.empty()) continue;
      const std::size_t known = producers.size();
      if (const int first = producers.find_or_add(name, i); producers.size() == known) {
        fail("tensor ", quote(name), " is defined twice: by ", describe(nodes[first], first), " and by ",
             describe(nodes[i], i));
      }
    }
  }
  return producers;
}

Feeders find_feeders(const NodeProtos& nodes, const NameTable& producers, std::pmr::memory_resource* memory) {
  Feeders feeders(nodes.size(), memory);
  for (int i = 0; i < nodes.size(); ++i) {
    for (const std::string_view name : used_names(nodes[i])) {
      if (const int* found = producers.find(name)) feeders[i].push_back(*found);
    }
  }
  return feeders;
}

std::vector<int> sorted(const NodeProtos& nodes, const Feeders& feeders) {
  enum class State : std::uint8_t { Unseen, Waiting, Placed };
  std::vector<State> states(nodes.size(), State::Unseen);
  std::vector<int> order;
  // The stack of the depth-first search: each node, with the number of its feeders still to visit.
  std::vector<std::pair<int, std::size_t>> waiting;
  const auto visit = [&](int node) {
    if (states[node] == State::Waiting) fail("the graph has a cycle through ", describe(nodes[node], node));
    if (states[node] == State::Placed) return;
    states[node] = State::Waiting;
    waiting.emplace_back(node, feeders[node].size());
  };
  for (int root = 0; root < nodes.size(); ++root) {
    visit(root);
    while (!waiting.empty()) {
      auto& [node, left] = waiting.back();
      if (left > 0) {
        visit(feeders[node][--left]);
        continue;
      }
      states[node] = State::Placed;
      order.push_back(node);
      waiting.pop_back();
    }
  }
  return order;
}

}  // namespace

std::string source_name(const onnx::NodeProto& node, int position) {
  if (!node.name().empty()) return node.name();
  const auto output = std::ranges::find_if_not(node.output(), &std::string::empty);
  return str('#', position, ' ', node.op_type(), output == node.output().end() ? "" : " -> " + *output);
}

std::string describe(const onnx::NodeProto& node, int position) {
  return str("node ", quote(source_name(node, position)), " (", printable(node.op_type()), ')');
}

std::vector<std::string_view> captured_names(const onnx::NodeProto& node) {
  std::vector<std::string_view> names;
  for (const auto& attribute : node.attribute()) {
    if (attribute.has_g()) add_free_names(attribute.g(), names);
  }
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  return names;
}

std::vector<int> running_order(const NodeProtos& nodes) {
  std::pmr::monotonic_buffer_resource memory;
  return sorted(nodes, find_feeders(nodes, find_producers(nodes), &memory));
}

std::vector<int> needed_order(const NodeProtos& nodes, std::span<const std::string_view> results) {
  std::pmr::monotonic_buffer_resource memory;
  const NameTable producers = find_producers(nodes);
  const Feeders feeders = find_feeders(nodes, producers, &memory);
  std::vector<int> order = sorted(nodes, feeders);
  std::vector<bool> needed(nodes.size());
  for (const std::string_view name : results) {
    if (const int* producer = producers.find(name)) needed[*producer] = true;
  }
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    if (!needed[*node]) continue;
    for (const int feeder : feeders[*node]) needed[feeder] = true;
  }
  std::erase_if(order, [&](int node) { return !needed[node]; });
  return order;
}

std::vector<std::string_view> output_names(const onnx::GraphProto& graph) {
  std::vector<std::string_view> names;
  for (const auto& output : graph.output()) names.push_back(output.name());
  return names;
}

}  // namespace blocq

#include "import/node_order.h"

#include <algorithm>
#include <memory_resource>
#include <unordered_set>

#include "base/text.h"
#include "import/name_table.h"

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

// For each node, the positions of the nodes that feed it.
using Feeders = std::pmr::vector<std::pmr::vector<int>>;

Feeders find_feeders(const NodeProtos& nodes, std::pmr::memory_resource* memory) {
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
  Feeders feeders(nodes.size(), memory);
  for (int i = 0; i < nodes.size(); ++i) {
    for (const std::string_view name : used_names(nodes[i])) {
      if (const int* found = producers.find(name)) feeders[i].push_back(*found);
    }
  }
  return feeders;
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
  enum class State : std::uint8_t { Unseen, Waiting, Placed };
  // Small blocks that are freed one by one would scatter the graph over the heap.
  std::pmr::monotonic_buffer_resource memory;
  Feeders feeders = find_feeders(nodes, &memory);
  std::vector<State> states(nodes.size(), State::Unseen);
  std::vector<int> order;
  std::vector<int> waiting;
  const auto visit = [&](int node) {
    if (states[node] == State::Waiting) fail("the graph has a cycle through ", describe(nodes[node], node));
    if (states[node] == State::Placed) return;
    states[node] = State::Waiting;
    waiting.push_back(node);
  };
  for (int root = 0; root < nodes.size(); ++root) {
    visit(root);
    while (!waiting.empty()) {
      const int node = waiting.back();
      if (feeders[node].empty()) {
        states[node] = State::Placed;
        order.push_back(node);
        waiting.pop_back();
      } else {
        visit(feeders[node].back());
        feeders[node].pop_back();
      }
    }
  }
  return order;
}

}  // namespace blocq

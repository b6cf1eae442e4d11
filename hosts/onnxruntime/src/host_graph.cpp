#include "host_graph.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

namespace blocq::ort {
namespace {

bool enters(const HostGraph::Input& input, const std::vector<bool>& inside) {
  return !input.constant && !(input.producer && inside[*input.producer]);
}

bool leaves(const HostGraph::Output& output, const std::vector<bool>& inside) {
  return output.leaves_graph ||
         std::ranges::any_of(output.readers, [&](std::size_t reader) { return !inside[reader]; });
}

}  // namespace

HostGraph::HostGraph(Ort::ConstGraph graph) : graph_(graph) {
  // The node that makes each value, and which of its outputs that is.
  std::unordered_map<std::string, std::pair<std::size_t, std::size_t>> sources;
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    const std::size_t index = nodes_.size();
    Node& added = nodes_.emplace_back(node, node.GetOperatorType());
    for (const Ort::ConstValueInfo& value : all_inputs(node)) {
      if (!value) continue;
      Input& input = added.inputs.emplace_back(value, std::nullopt, value.IsConstantInitializer());
      if (const auto found = input.constant ? sources.end() : sources.find(value.GetName());
          found != sources.end()) {
        const auto [producer, output] = found->second;
        input.producer = producer;
        nodes_[producer].outputs[output].readers.push_back(index);
      }
    }
    for (const Ort::ConstValueInfo& value : node.GetOutputs()) {
      if (!value) continue;
      sources[value.GetName()] = {index, added.outputs.size()};
      added.outputs.push_back({value, {}, value.IsGraphOutput()});
    }
  }
}

Group HostGraph::all() const {
  Group group(nodes_.size());
  std::iota(group.begin(), group.end(), 0);
  return group;
}

std::vector<bool> HostGraph::membership(const Group& group) const {
  std::vector<bool> inside(nodes_.size());
  for (const std::size_t index : group) inside[index] = true;
  return inside;
}

Boundary HostGraph::boundary(const Group& group) const {
  const std::vector<bool> inside = membership(group);
  Boundary boundary;
  std::unordered_set<std::string> listed;
  for (const std::size_t index : group) {
    for (const Input& input : nodes_[index].inputs) {
      if ((input.constant || enters(input, inside)) && listed.insert(input.value.GetName()).second)
        (input.constant ? boundary.constants : boundary.inputs).push_back(input.value);
    }
    for (const Output& output : nodes_[index].outputs) {
      if (leaves(output, inside)) boundary.outputs.push_back(output.value);
    }
  }
  return boundary;
}

Group HostGraph::misfits(const Group& group) const {
  const std::vector<bool> inside = membership(group);
  const auto cannot_enter = [&](const Input& input) {
    return enters(input, inside) && !can_pass(input.value);
  };
  const auto cannot_leave = [&](const Output& output) {
    return leaves(output, inside) && !can_pass(output.value);
  };
  Group misfits;
  for (const std::size_t index : group) {
    const Node& node = nodes_[index];
    if (std::ranges::any_of(node.inputs, cannot_enter) || std::ranges::any_of(node.outputs, cannot_leave))
      misfits.push_back(index);
  }
  return misfits;
}

}  // namespace blocq::ort

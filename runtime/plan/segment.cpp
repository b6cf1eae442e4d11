#include "runtime/plan/segment.h"

#include <algorithm>

namespace blocq {
namespace {

constexpr int kNone = -1;

std::vector<Segment> cut_at_dynamic_nodes(const Graph& graph) {
  std::vector<Segment> segments(1);
  // The segment whose plan can compute each value from shapes and constants.
  std::vector<int> known_in(graph.values.size(), kNone);
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    const auto current = static_cast<int>(segments.size() - 1);
    const auto known = [&](ValueId id) {
      return id == kNoValue || graph.constant(id) || known_in[id] == current;
    };
    const bool computable = node.op->reads_only_shapes() || std::ranges::all_of(node.inputs, known);
    bool dynamic = node.op->has_dynamic_shapes() && !computable;
    for (std::size_t i = 0; i < node.inputs.size(); ++i)
      dynamic |= node.op->shapes_depend_on(i) && !known(node.inputs[i]);

    if (dynamic) {
      segments.push_back({index, index + 1, true});
      segments.push_back({index + 1, index + 1});
    } else {
      segments.back().end_node = index + 1;
      for (const ValueId id : node.outputs) known_in[id] = computable ? current : kNone;
    }
  }
  if (segments.size() > 1)
    std::erase_if(segments, [](const Segment& s) { return s.first_node == s.end_node; });
  return segments;
}

void mark_needed_for_shapes(const Graph& graph, const Segment& segment, std::vector<bool>& value_needed,
                            std::vector<bool>& node_needed) {
  for (std::size_t index = segment.end_node; index-- > segment.first_node;) {
    const Node& node = graph.nodes[index];
    const bool needed = node.op->has_dynamic_shapes() ||
                        std::ranges::any_of(node.outputs, [&](ValueId id) { return value_needed[id]; });
    node_needed[index] = needed;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const bool read = node.op->shapes_depend_on(i) || (needed && !node.op->reads_only_shapes());
      if (read && node.inputs[i] != kNoValue) value_needed[node.inputs[i]] = true;
    }
  }
}

void connect(const Graph& graph, std::vector<Segment>& segments) {
  std::vector<int> made_in(graph.values.size(), kNone);
  std::vector<int> last_read_in(graph.values.size(), kNone);
  const auto read = [&](ValueId id, int reader) {
    if (id == kNoValue || graph.constant(id) || made_in[id] == reader || last_read_in[id] == reader)
      return false;
    if (made_in[id] != kNone && last_read_in[id] == kNone) segments[made_in[id]].outputs.push_back(id);
    last_read_in[id] = reader;
    return true;
  };
  for (int current = 0; current < std::ssize(segments); ++current) {
    for (std::size_t index = segments[current].first_node; index < segments[current].end_node; ++index) {
      for (const ValueId id : graph.nodes[index].inputs) {
        if (read(id, current)) segments[current].inputs.push_back(id);
      }
      for (const ValueId id : graph.nodes[index].outputs) made_in[id] = current;
    }
  }
  for (const ValueId id : graph.outputs) read(id, static_cast<int>(segments.size()));
}

}  // namespace

Segmentation segment_graph(const Graph& graph) {
  Segmentation result{cut_at_dynamic_nodes(graph), std::vector<bool>(graph.nodes.size()), count_uses(graph)};
  std::vector<bool> value_needed(graph.values.size());
  for (const Segment& segment : result.segments) {
    if (!segment.dynamic) mark_needed_for_shapes(graph, segment, value_needed, result.shapes_need);
  }
  if (result.whole()) {
    result.segments[0].inputs = graph.inputs;
    result.segments[0].outputs = graph.outputs;
  } else {
    connect(graph, result.segments);
  }
  return result;
}

}  // namespace blocq

#include "runtime/plan/segment.h"

#include <algorithm>

#include "ir/traits.h"
#include "ops/attention/cached.h"

namespace blocq {
namespace {

constexpr int kNone = -1;
constexpr int kEverywhere = -2;

/// An attention whose lengths are open finds the shapes of its output caches in the call, not in the plan.
bool plan_needs_elements(const Graph& graph, const OpenLengths& open, std::size_t node, std::size_t input) {
  return !open.is_open[node] && graph.nodes[node].op->shapes_depend_on(input);
}

std::vector<Segment> cut_at_dynamic_nodes(const Graph& graph, const OpenLengths& open) {
  std::vector<Segment> segments(1);
  // Per value: the segment whose plan can compute it from shapes and constants. Every segment can use such a
  // value from the preamble.
  std::vector<int> known_in(graph.values.size(), kNone);
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    const auto current = static_cast<int>(segments.size() - 1);
    const auto known = [&](ValueId id) {
      return id == kNoValue || graph.constant(id) || known_in[id] == current || known_in[id] == kEverywhere;
    };
    const bool computable = (node.op->reads_only_shapes() || std::ranges::all_of(node.inputs, known)) &&
                            !node.op->traits().runs_every_call;
    const bool in_preamble = index < open.preamble_end;
    bool dynamic = in_preamble || (node.op->has_dynamic_shapes() && !computable);
    for (std::size_t i = 0; i < node.inputs.size(); ++i)
      dynamic |= plan_needs_elements(graph, open, index, i) && !known(node.inputs[i]);

    if (dynamic) {
      segments.push_back({index, index + 1, true});
      segments.push_back({index + 1, index + 1});
      for (const ValueId id : node.outputs) known_in[id] = in_preamble && computable ? kEverywhere : kNone;
    } else {
      segments.back().end_node = index + 1;
      for (const ValueId id : node.outputs) known_in[id] = computable ? current : kNone;
    }
  }
  if (segments.size() > 1)
    std::erase_if(segments, [](const Segment& s) { return s.first_node == s.end_node; });
  return segments;
}

void mark_needed_for_shapes(const Graph& graph, const OpenLengths& open, const Segment& segment,
                            std::vector<bool>& value_needed, std::vector<bool>& node_needed) {
  for (std::size_t index = segment.end_node; index-- > segment.first_node;) {
    const Node& node = graph.nodes[index];
    const bool needed = node.op->has_dynamic_shapes() ||
                        std::ranges::any_of(node.outputs, [&](ValueId id) { return value_needed[id]; });
    node_needed[index] = needed;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const bool read =
          plan_needs_elements(graph, open, index, i) || (needed && !node.op->reads_only_shapes());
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

/// Per value: what a plan assumes of it if it is a segment's input. `needed` marks the values on whose
/// elements shapes depend.
std::vector<PlannedFor> find_planned_for(const Graph& graph, const OpenLengths& open,
                                         const std::vector<bool>& needed) {
  using enum CachedAttention::Input;
  std::vector<PlannedFor> planned_for(graph.values.size(), PlannedFor::AnyWidth);
  for (std::size_t index = open.preamble_end; index < graph.nodes.size(); ++index) {
    const std::vector<ValueId>& inputs = graph.nodes[index].inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] == kNoValue || (open.is_open[index] && i == kMask)) continue;
      planned_for[inputs[i]] =
          open.is_open[index] && CachedAttention::is_cache(i) ? PlannedFor::AnyLength : PlannedFor::Shape;
    }
  }
  for (const ValueId id : graph.outputs) planned_for[id] = PlannedFor::Shape;
  for (const Node& node : std::span(graph.nodes).first(open.preamble_end)) {
    for (const ValueId id : node.outputs)
      planned_for[id] = needed[id] ? PlannedFor::Elements : planned_for[id];
  }
  return planned_for;
}

void assign_slots(const Graph& graph, Segmentation& result) {
  result.slots.assign(graph.values.size(), kNone);
  const auto readers_of = [&](ValueId id) -> int& {
    if (result.slots[id] == kNone) {
      result.slots[id] = static_cast<int>(result.slot_readers.size());
      result.slot_readers.push_back(0);
    }
    return result.slot_readers[result.slots[id]];
  };
  result.output_of.assign(graph.values.size(), kNone);
  for (int i = 0; i < std::ssize(graph.outputs); ++i) {
    ++readers_of(graph.outputs[i]);
    result.output_of[graph.outputs[i]] = i;
  }
  std::ranges::for_each(graph.inputs, readers_of);
  for (const Segment& segment : result.segments) {
    for (const ValueId id : segment.inputs) ++readers_of(id);
    if (segment.dynamic) std::ranges::for_each(graph.nodes[segment.first_node].outputs, readers_of);
  }
}

}  // namespace

Segmentation segment_graph(const Graph& graph, OpenLengths open) {
  Segmentation result{cut_at_dynamic_nodes(graph, open), std::vector<bool>(graph.nodes.size()),
                      count_uses(graph), std::move(open)};
  std::vector<bool> value_needed(graph.values.size());
  for (const Segment& segment : result.segments) {
    if (!segment.dynamic)
      mark_needed_for_shapes(graph, result.open, segment, value_needed, result.shapes_need);
  }
  if (result.whole()) {
    result.segments[0].inputs = graph.inputs;
    result.segments[0].outputs = graph.outputs;
  } else {
    connect(graph, result.segments);
  }
  const std::vector<PlannedFor> planned_for = find_planned_for(graph, result.open, value_needed);
  for (Segment& segment : result.segments) {
    for (const ValueId id : segment.inputs)
      segment.planned_for.push_back(result.uses[id] == 0 ? PlannedFor::Nothing : planned_for[id]);
  }
  assign_slots(graph, result);
  return result;
}

}  // namespace blocq

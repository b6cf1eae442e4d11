#pragma once

#include <cstddef>
#include <vector>

#include "ir/graph.h"
#include "runtime/plan/open_lengths.h"

namespace blocq {

/// What a plan takes for granted of one of its inputs.
enum class PlannedFor : std::uint8_t {
  Shape,
  /// A result of the preamble on which shapes depend.
  Elements,
  /// Any length of a cache, and any last axis of a mask. The other axes are fixed.
  AnyLength,
  AnyWidth,
  /// No node reads it, as when only the other branch does.
  Nothing,
};

/// Consecutive nodes whose shapes all follow from the shapes of their inputs, so that one plan can cover
/// them. A `dynamic` segment is instead one node that is evaluated without a plan: one of the preamble, or
/// one whose shapes depend on data.
struct Segment {
  std::size_t first_node = 0;
  std::size_t end_node = 0;
  bool dynamic = false;
  /// What it reads of the graph's inputs and of earlier segments, and what it yields for later ones.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  /// One per input.
  std::vector<PlannedFor> planned_for;
};

struct Segmentation {
  /// If there is only one and it is not dynamic, its inputs and outputs are the graph's own lists.
  std::vector<Segment> segments;
  /// Per node: whether some shape depends on its result, so that a plan must compute it.
  std::vector<bool> shapes_need;
  /// Per value: how often it is a node's input or a graph output.
  std::vector<int> uses;
  OpenLengths open;
  /// Per value that passes between segments: its slot in a Handover. Per slot: how many segments and graph
  /// outputs read it.
  std::vector<int> slots;
  std::vector<int> slot_readers;
  /// Per value: a graph output that it is, or -1.
  std::vector<int> output_of;

  bool whole() const { return segments.size() == 1 && !segments[0].dynamic; }
};

Segmentation segment_graph(const Graph& graph, OpenLengths open);

}  // namespace blocq

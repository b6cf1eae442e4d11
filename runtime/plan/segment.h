#pragma once

#include <cstddef>
#include <vector>

#include "ir/graph.h"

namespace blocq {

/// A run of nodes whose shapes all follow from the shapes of its inputs, so that one plan can cover it, or
/// else one node whose shapes depend on data.
struct Segment {
  std::size_t first_node = 0;
  std::size_t end_node = 0;
  bool dynamic = false;
  /// What it reads of the graph's inputs and of earlier segments, and what it yields for later ones.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
};

struct Segmentation {
  /// If there is only one and it is not dynamic, its inputs and outputs are the graph's own lists.
  std::vector<Segment> segments;
  /// Per node: whether some shape depends on its result, so that a plan must compute it.
  std::vector<bool> shapes_need;
  /// Per value: how many node inputs and graph outputs it is.
  std::vector<int> uses;

  bool whole() const { return segments.size() == 1 && !segments[0].dynamic; }
};

Segmentation segment_graph(const Graph& graph);

}  // namespace blocq

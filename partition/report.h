#pragma once

#include <span>
#include <string>

#include "blocq/explanation.h"
#include "ir/graph.h"

namespace blocq {

/// What planning found out about one node. All empty where shapes are unknown until run.
struct NodeFacts {
  bool planned = false;
  /// Shape arithmetic that was computed when the plan was made.
  bool folded = false;
  std::string kernel;
  std::string kernel_layout;
  std::int64_t macs = 0;
  Shape output_shape;
  /// Whether no kernel of its region takes the node at these shapes, so that the fallback runs it.
  bool unbound = false;
  /// Whether it multiplies bytes whose sums may pass int32, and so are taken in float64.
  bool wide_sums = false;
};

std::string why_unbound(const NodeFacts& facts);

/// Fills in all but the CPU, thread and input fields. `facts` and Explanation::layers have one entry per
/// node.
Explanation explain_graph(const Graph& graph, std::span<const NodeFacts> facts);

/// Throws an error that lists each conv, dense or matmul outside the regions, with its reason.
void require_offload(const Graph& graph);

}  // namespace blocq

#pragma once

#include <span>

#include "blocq/explanation.h"
#include "ir/graph.h"
#include "runtime/plan/node_facts.h"

namespace blocq {

/// Fills in all but the CPU, thread and input fields. `facts` has one entry per node. Explanation::layers
/// also has one per node, with a body's layers right before the node that holds it.
Explanation explain_graph(const Graph& graph, std::span<const NodeFacts> facts);

/// Throws an error that lists each conv, dense or matmul outside the regions, with its reason.
void require_offload(const Graph& graph);

}  // namespace blocq

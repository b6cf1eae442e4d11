#pragma once

#include "ir/graph.h"

namespace blocq {

/// Matches patterns in a simplified graph into fused ops, merges those into the largest acyclic regions, and
/// gives every node outside them a reason. The result does not depend on the CPU or on input shapes.
///
/// A region also spans the operators between its fused ops that state InRegions::AsItIs, so that their data
/// keeps its type and its order in memory. Each body is partitioned by itself.
void partition(Graph& graph);

}  // namespace blocq

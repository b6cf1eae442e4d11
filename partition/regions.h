#pragma once

#include "ir/graph.h"

namespace blocq {

/// Gives each node a region or a reason. No path leaves a region and comes back to it, and no fewer regions
/// would do. Shape arithmetic is done when a plan is made, so it is not on any path.
void assign_regions(Graph& graph);

}  // namespace blocq

#pragma once

#include "ir/graph.h"

namespace blocq::compiled {

/// Puts each conv and dense weight into a layout that depends only on its type and shape, whatever layout
/// this CPU and these options chose.
Graph with_stored_layouts(Graph graph);

}  // namespace blocq::compiled

#pragma once

#include <memory>
#include <vector>

#include "ir/graph.h"
#include "runtime/step/packed_weight.h"

namespace blocq {

/// By node. Null but for the convs and dense layers of regions.
using PackedWeights = std::vector<std::shared_ptr<PackedWeight>>;

/// Takes those layers' weights. A constant that nothing else reads stays in the graph only as a placeholder.
PackedWeights take_weights(Graph& graph);

/// Undoes take_weights() on a graph, with the weights that were taken from its legalized copy.
void put_back_weights(Graph& graph, const PackedWeights& legalized);

}  // namespace blocq

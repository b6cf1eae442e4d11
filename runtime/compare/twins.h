#pragma once

#include "blocq/compare.h"
#include "ops/interpreter.h"
#include "runtime/session/model.h"

namespace blocq {

/// Checks the feeds, and runs `graph`, which is the model's portable_with_weights(), on the portable kernels.
/// A node in a loop is observed only the first time.
void run_twins(const Model& model, const Graph& graph, const Feeds& feeds, NodeObserver observe);

std::vector<LayerComparison> compare_layers(const Model& model, const Feeds& feeds);

}  // namespace blocq

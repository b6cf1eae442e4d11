#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace blocq {

/// Runs a graph node by node on the portable kernels, with no plan. Comparisons use it, and so do
/// tests of passes. Results may share memory with inputs and constants.
std::vector<Tensor> interpret(const Graph& graph, std::span<const Tensor> inputs);

/// Sees each node once it has run, in bodies too: its graph, itself, its inputs and its results.
using NodeObserver = FunctionRef<void(const Graph&, const Node&, Inputs, const std::vector<Tensor>&)>;
std::vector<Tensor> interpret(const Graph& graph, std::span<const Tensor> inputs, NodeObserver observe);

/// Infers a node's results before a call. An input may be a placeholder, or undefined if not even its shape
/// is known. The results are computed if the known inputs suffice, and are otherwise placeholders. Empty if
/// their shapes cannot be inferred.
std::vector<Tensor> foresee_results(const Graph& graph, const Node& node, const std::vector<Tensor>& inputs);
/// The same for a graph, with an undefined tensor for each output whose shape cannot be inferred.
std::vector<Tensor> foresee_outputs(const Graph& graph, std::span<const Tensor> inputs);

}  // namespace blocq

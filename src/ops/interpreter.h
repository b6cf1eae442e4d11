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

/// A node's results from inputs that may be placeholders, or undefined where not even the shape is known.
/// They are computed if they follow from what is known, and otherwise placeholders. Empty if their shapes do
/// not follow.
std::vector<Tensor> foresee_results(const Graph& graph, const Node& node, const std::vector<Tensor>& inputs);
/// The same for a graph, with an undefined tensor for each output whose shape does not follow.
std::vector<Tensor> foresee_outputs(const Graph& graph, std::span<const Tensor> inputs);

}  // namespace blocq

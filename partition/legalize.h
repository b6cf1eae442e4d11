#pragma once

#include "ir/graph.h"
#include "partition/kernel_selector.h"

namespace blocq {

/// Rewrites the quantized contractions in regions for the selector's kernels, keeping every integer sum.
/// Their data gets the type that those multiply and their weights int8, values and zero points shifted by 128
/// together. Other constants stay shared with the graph's copies, and packed weights stay packed.
void legalize(Graph& graph, const KernelSelector& selector);

}  // namespace blocq

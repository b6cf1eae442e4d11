#pragma once

#include "ir/graph.h"
#include "partition/kernel_selector.h"

namespace blocq {

/// Rewrites the quantized contractions in regions for the selector's kernels, keeping every integer sum. Data
/// gets the selector's type and weights become int8, by shifting values and zero points by 128 together.
/// Other constants stay shared with the graph's copies, and packed weights stay packed.
void legalize(Graph& graph, const KernelSelector& selector);

}  // namespace blocq

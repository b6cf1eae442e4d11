#pragma once

#include "ir/graph.h"

namespace blocq {

/// Matches patterns in a simplified graph into fused ops, merges those into the largest acyclic regions, and
/// gives every node outside them a reason. The result does not depend on the CPU or on input shapes.
///
/// Besides fused ops, a region may hold ONNX operators that run on their portable kernels: views, Transpose,
/// Concat, Split, Slice, Pad, Resize, Softmax, LayerNormalization and DynamicQuantizeLinear.
void partition(Graph& graph);

}  // namespace blocq

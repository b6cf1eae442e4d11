#pragma once

#include <optional>

#include "rewrite/graph_view.h"
#include "simd/activation.h"

namespace blocq {

/// The function that a float32 ONNX node applies to its input 0, if kernels can fuse it.
std::optional<Activation> activation_of(const GraphView& graph, const Node& node);

}  // namespace blocq

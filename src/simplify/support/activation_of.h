#pragma once

#include <optional>

#include "rewrite/graph_view.h"
#include "simd/activation.h"

namespace blocq {

inline constexpr Activation kHardSwish{Activation::Kind::HardSwish, 1.0F / 6, 0.5F};

/// The function that a float32 ONNX node applies to its input 0, if kernels can fuse it.
std::optional<Activation> activation_of(const GraphView& graph, const Node& node);

}  // namespace blocq

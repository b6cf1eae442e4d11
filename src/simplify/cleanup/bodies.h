#pragma once

#include "rewrite/patch.h"

namespace blocq {

/// Gives the bodies of an If, Loop or Scan what their own passes need of the graph around them: the constants
/// that they capture, the quantization nodes that feed them, and the ranks that are proved. The pass must not
/// revisit the result.
Outcome specialize_bodies(const GraphView& graph, const Node& node);

}  // namespace blocq

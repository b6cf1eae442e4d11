#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "blocq/explanation.h"
#include "blocq/options.h"

namespace blocq {

/// What a session would do with one node of a model.
struct NodeSurvey {
  /// If false, a model with this node cannot be loaded, and `reason` says why.
  bool supported = true;
  Placement placement = Placement::Fallback;
  std::string reason;
  /// Whether the node is, or is fused into, a conv, dense, matmul or recurrent layer.
  bool heavy = false;
  /// Whether that layer multiplies 8-bit values, which other engines may saturate.
  bool quantized = false;
  /// The elements of that layer's constant weight, counted at one of its nodes.
  std::int64_t weight_size = 0;
};

/// For hosts that hand Blocq parts of a model: one entry per node of the main graph of `onnx`, in its order.
/// Nothing is packed or planned, and unsupported nodes are not an error.
BLOCQ_API std::vector<NodeSurvey> survey(std::span<const std::byte> onnx, const Options& options = {});

}  // namespace blocq

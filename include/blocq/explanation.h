#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "blocq/tensor.h"

namespace blocq {

enum class Placement : std::uint8_t { Offloaded, Fallback, Folded };

/// Where one node of the source model runs, and why.
struct NodeReport {
  std::string name;
  std::string op;
  Placement placement = Placement::Fallback;
  /// Empty if the node is folded, or if its shapes depend on data.
  std::string kernel;
  std::string reason;
  /// -1 outside regions.
  int region = -1;
  /// Whether this is a conv, dense or matmul.
  bool contraction = false;
  std::int64_t macs = 0;
};

/// How one offloaded conv or dense weight is held. Dense shapes are [N, C].
struct WeightReport {
  std::string name;
  /// The layout that the session stores.
  std::string layout;
  /// The layout that the kernel reads.
  std::string kernel_layout;
  Shape logical_shape;
  Shape padded_shape;
  Shape stored_shape;
};

/// One node of the graph as it runs, after fusion.
struct LayerReport {
  std::string name;
  std::string op;
  std::string kernel;
  int region = -1;
  std::int64_t macs = 0;
  /// Indices into Explanation::nodes.
  std::vector<int> sources;
  /// Indices into Explanation::layers of the layers that feed this one.
  std::vector<int> inputs;
  /// An index into Explanation::weights, or -1.
  int weight = -1;
  DType output_type = DType::Undefined;
  Shape output_shape;
  /// The type in which it multiplies: "int8" for 8-bit integers of either sign, "float32" and so on. Empty
  /// unless it is a conv, dense, matmul or attention.
  std::string arithmetic;
  /// Why that is not an integer type. Empty if it is.
  std::string float_reason;
};

struct Explanation {
  std::string cpu;
  std::string isa;
  int threads = 0;
  int regions = 0;
  /// From 0 to 1.
  double offloaded_mac_share = 0;
  std::int64_t total_macs = 0;
  /// The input shapes that kernels and MAC counts are for.
  std::vector<ValueInfo> inputs;
  /// Whether some of those dimensions were neither declared nor given, and so were assumed.
  bool shapes_assumed = false;
  /// One per source node, in the model's order.
  std::vector<NodeReport> nodes;
  std::vector<WeightReport> weights;
  std::vector<LayerReport> layers;
  /// The share of MACs that are multiplied as integers, from 0 to 1, in regions or not.
  double quantized_mac_share = 0;
};

/// One step of a profiled call.
struct StepProfile {
  std::string name;
  std::string kernel;
  /// Names of source nodes.
  std::vector<std::string> sources;
  /// An index into Explanation::layers. A change of layout counts toward the layer that needs it.
  int layer = -1;
  std::int64_t macs = 0;
  /// Since the call began.
  double start_seconds = 0;
  double seconds = 0;
};

BLOCQ_API std::string_view to_string(Placement placement);
/// Throws an error that lists the layers that run in float, if there are any and quantized_mac_share is below
/// `share`.
BLOCQ_API void require_quantized(const Explanation& explanation, double share);
/// What `blocq explain --json` prints.
BLOCQ_API std::string to_json(const Explanation& explanation);

}  // namespace blocq

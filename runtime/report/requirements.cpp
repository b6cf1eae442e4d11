// The checks behind the options require_offload and require_quantized.
#include "ir/bodies.h"
#include "runtime/report/report.h"

namespace blocq {
namespace {

/// A node without a reason gets `reason`, that of the node whose body it is in.
std::string list_layers_on_fallback(const Graph& graph, const std::string& where, const std::string& reason) {
  std::string listed;
  for (const Node& node : graph.nodes) {
    const std::string& why = node.reason.empty() ? reason : node.reason;
    if (node.region == kNoRegion && node.op->is_contraction())
      listed += str("\n  ", describe(node), where, ": ", why);
    for (const NamedBody& body : bodies_of(*node.op))
      listed += list_layers_on_fallback(*body.graph,
                                        str(" in the ", printable(body.name), " of ", describe(node)), why);
  }
  return listed;
}

}  // namespace

void require_offload(const Graph& graph) {
  const std::string listed = list_layers_on_fallback(graph, "", "offloading is turned off");
  if (!listed.empty()) fail("offloading is required, but these would run on the fallback:", listed);
}

void require_quantized(const Explanation& explanation, double share) {
  if (!(share >= 0 && share <= 1)) fail("require_quantized is ", share, ", but must be from 0 to 1");
  std::string listed;
  for (const LayerReport& layer : explanation.layers) {
    if (layer.float_reason.empty()) continue;
    listed += str("\n  node ", quote(layer.name), " (", printable(layer.op), ", ", layer.macs, " MACs in ",
                  layer.arithmetic, "): ", layer.float_reason);
  }
  if (listed.empty() || explanation.quantized_mac_share >= share) return;
  fail("a share of ", share, " of the MACs must be quantized, but only ", explanation.quantized_mac_share,
       " is. These run in float:", listed);
}

}  // namespace blocq

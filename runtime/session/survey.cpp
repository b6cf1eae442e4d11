#include "blocq/survey.h"

#include "base/dtype.h"
#include "base/parallel.h"
#include "import/import.h"
#include "import/unsupported.h"
#include "ir/traits.h"
#include "ops/fused/contraction.h"
#include "partition/partition.h"
#include "runtime/report/report.h"
#include "runtime/session/model.h"
#include "simplify/simplify.h"

namespace blocq {
namespace {

void mark_unsupported(const Graph& graph, std::vector<NodeSurvey>& nodes) {
  for (const Node& node : graph.nodes) {
    if (!is_unsupported(*node.op)) continue;
    for (const int source : node.span.sources) nodes[source] = {.supported = false, .reason = node.reason};
  }
}

void mark_layers(const Graph& graph, std::vector<NodeSurvey>& nodes) {
  std::vector<bool> dequantized(graph.values.size());
  const auto holds_bytes = [&](ValueId value) {
    return value != kNoValue && (is_8bit(graph.type_of(value)) || dequantized[value]);
  };
  for (const Node& node : graph.nodes) {
    if (node.op->is("DequantizeLinear")) dequantized[node.outputs[0]] = holds_bytes(node.inputs[0]);
    if (!node.op->is_contraction() && !node.op->traits().multiplies_weights) continue;
    for (const int source : node.span.sources) {
      nodes[source].heavy = true;
      nodes[source].quantized |= node.op->is_contraction() && holds_bytes(node.inputs[kData]);
    }
    const Tensor* weight = graph.constant(node.input(kWeight));
    if (weight && !node.span.sources.empty()) nodes[node.span.sources.back()].weight_size += weight->size();
  }
}

}  // namespace

std::vector<NodeSurvey> survey(std::span<const std::byte> onnx, const Options& options) {
  const ThreadScope scope(resolve_threads(options));
  const std::uint64_t memory_limit = resolve_memory_limit(options);
  Graph graph = import_onnx(onnx, {.keep_unsupported = true, .memory_limit = memory_limit});
  std::vector<NodeSurvey> nodes(graph.sources.size());
  // Before the passes, which drop a node that no output needs.
  mark_unsupported(graph, nodes);
  simplify(graph, memory_limit);
  if (options.offload) partition(graph);
  mark_layers(graph, nodes);
  Explanation explanation = explain_graph(graph, std::vector<NodeFacts>(graph.nodes.size()));
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (!nodes[i].supported) continue;
    nodes[i].placement = explanation.nodes[i].placement;
    nodes[i].reason = std::move(explanation.nodes[i].reason);
  }
  return nodes;
}

}  // namespace blocq

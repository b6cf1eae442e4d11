#include "blocq/survey.h"

#include <new>

#include "base/dtype.h"
#include "base/parallel.h"
#include "import/import.h"
#include "import/lent_constants.h"
#include "import/unsupported.h"
#include "ir/bodies.h"
#include "ir/traits.h"
#include "ops/blockwise/dense.h"
#include "ops/blockwise/products.h"
#include "ops/fused/contraction.h"
#include "ops/random/generator.h"
#include "partition/partition.h"
#include "runtime/report/report.h"
#include "runtime/session/explain.h"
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

std::int64_t weight_size(const Graph& graph, const Node& node) {
  if (const auto* dense = node.as<FusedBlockDense>()) return dense->format().outputs * dense->format().inputs;
  const Tensor* weight = graph.constant(node.input(kWeight));
  return weight ? weight->size() : 0;
}

struct Layer {
  bool quantized;
  bool offloaded;
  std::int64_t weight_size;
};

/// Visits each layer with the node of `graph` that it is, or whose bodies hold it.
void for_each_layer(const Graph& graph, FunctionRef<void(const Node&, const Layer&)> visit) {
  std::vector<bool> dequantized(graph.values.size());
  const auto holds_bytes = [&](ValueId value) {
    return value != kNoValue && (is_8bit(graph.type_of(value)) || dequantized[value]);
  };
  for (const Node& node : graph.nodes) {
    for (const NamedBody& body : bodies_of(*node.op))
      for_each_layer(*body.graph, [&](const Node& /*inner*/, const Layer& layer) { visit(node, layer); });
    if (node.op->is("DequantizeLinear")) dequantized[node.outputs[0]] = holds_bytes(node.inputs[0]);
    if (!node.op->is_contraction() && !node.op->traits().multiplies_weights) continue;
    const bool quantized = node.as<FusedBlockDense>() || node.as<BlockQuantizedProduct>() ||
                           holds_bytes(node.input(node.op->is_contraction() ? kData : kWeight));
    visit(node, {quantized, node.region != kNoRegion, weight_size(graph, node)});
  }
}

/// Must run before partitioning, which hides DequantizeLinear nodes even in front of float layers.
void mark_quantized(const Graph& graph, std::vector<NodeSurvey>& nodes) {
  for_each_layer(graph, [&](const Node& node, const Layer& layer) {
    for (const int source : node.span.sources) nodes[source].quantized |= layer.quantized;
  });
}

void mark_placements(const Graph& graph, std::vector<NodeSurvey>& nodes) {
  Explanation explanation = explain_graph(graph, std::vector<NodeFacts>(graph.nodes.size()));
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (!nodes[i].supported) continue;
    nodes[i].placement = explanation.nodes[i].placement;
    nodes[i].reason = std::move(explanation.nodes[i].reason);
  }
}

void mark_layers(const Graph& graph, std::vector<NodeSurvey>& nodes) {
  for_each_layer(graph, [&](const Node& node, const Layer& layer) {
    const bool is_inner = !bodies_of(*node.op).empty();
    for (const int source : node.span.sources) {
      NodeSurvey& survey = nodes[source];
      // Control flow counts as offloaded if all the layers in its bodies are.
      if (is_inner && (!survey.heavy || !layer.offloaded))
        survey.placement = layer.offloaded ? Placement::Offloaded : Placement::Fallback;
      survey.heavy = true;
      survey.quantized |= layer.quantized;
    }
    if (!node.span.sources.empty()) nodes[node.span.sources.back()].weight_size += layer.weight_size;
  });
}

}  // namespace

struct Survey::Source {
  void read(std::vector<NodeSurvey>& nodes) {
    const std::uint64_t memory_limit = resolve_memory_limit(options);
    graph = import_onnx(onnx, {.keep_unsupported = true, .memory_limit = memory_limit, .lent = &constants});
    nodes.assign(graph.sources.size(), {});
    // Before the passes, which drop a node that no output needs.
    mark_unsupported(graph, nodes);
    simplify(graph, memory_limit);
    mark_quantized(graph, nodes);
    if (options.offload) partition(graph);
    mark_placements(graph, nodes);
    mark_layers(graph, nodes);
  }

  std::span<const std::byte> onnx;
  LentConstants constants;
  Options options;
  Graph graph;
};

Survey::Survey(std::span<const std::byte> onnx, Constants constants, const Options& options)
    : source_(std::make_unique<Source>(onnx, LentConstants(std::move(constants)), options)) {
  const ThreadScope scope(resolve_threads(options));
  source_->read(nodes_);
}

Survey::~Survey() = default;

Session Survey::load() && {
  Graph& graph = source_->graph;
  const Options& options = source_->options;
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    if (!nodes_[i].supported) fail("node ", quote(graph.sources[i].name), ": ", nodes_[i].reason);
  }
  const ThreadScope scope(resolve_threads(options));
  try {
    // An operator or a subgraph that has kept one of the host's tensors gets a copy only by a new import.
    if (!source_->constants.end_loan(graph)) source_->read(nodes_);
    if (options.seed) seed_random_nodes(graph, *options.seed);
    auto model = std::make_shared<const Model>(std::move(graph), options);
    if (options.require_quantized > 0) require_quantized(explain(*model, {}), options.require_quantized);
    return Session(std::move(model));
  } catch (const std::bad_alloc&) {
    fail("out of memory while loading");
  }
}

std::vector<NodeSurvey> survey(std::span<const std::byte> onnx, const Options& options) {
  return Survey(onnx, {}, options).nodes();
}

}  // namespace blocq

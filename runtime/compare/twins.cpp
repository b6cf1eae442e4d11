#include "runtime/compare/twins.h"

#include <unordered_set>

#include "base/memory_budget.h"
#include "base/parallel.h"
#include "ops/blockwise/dense.h"
#include "partition/legalize.h"
#include "runtime/compare/difference.h"
#include "runtime/compare/saturation.h"
#include "runtime/session/feeds.h"
#include "runtime/session/overrides.h"

namespace blocq {
namespace {

/// A graph of this node alone. Appends the tensors that it must be fed to `feeds`.
Graph isolate(const Graph& graph, const Node& node, Inputs inputs, std::vector<Tensor>& feeds) {
  Graph alone;
  std::vector<ValueId> ids(inputs.size(), kNoValue);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs.has(i)) continue;
    const std::string& name = graph.values[node.inputs[i]].name;
    if (graph.constant(node.inputs[i]) || node.op->shapes_depend_on(i)) {
      ids[i] = alone.add_constant(name, inputs[i]);
    } else {
      ids[i] = alone.add_input({name, inputs[i].type()});
      feeds.push_back(inputs[i]);
    }
  }
  Node& copy = alone.add_node(node.op, std::move(ids), {node.span.name});
  copy.region = 0;
  for (const ValueId output : copy.outputs) alone.add_output(output);
  return alone;
}

/// Runs the node as the session would: legalized, and on the kernel that is chosen for these shapes.
std::vector<Tensor> run_offloaded(const Model& model, const Graph& whole, const Node& node, Inputs inputs,
                                  std::string& kernel) {
  std::vector<Tensor> feeds;
  Graph graph = isolate(whole, node, inputs, feeds);
  const Candidates candidates(model.target, model.options, model.portable);
  legalize(graph, candidates);
  const Program program(std::move(graph), model.target, candidates, model.threads, model.memory_limit);
  std::vector<Tensor> results(node.outputs.size());
  program.run(feeds, [&](std::size_t index, DType type, const Shape& shape) {
    return (results[index] = Tensor(type, shape)).data();
  });

  std::vector<Shape> shapes;
  shapes.reserve(feeds.size());
  for (const Tensor& feed : feeds) shapes.push_back(feed.shape());
  const std::vector<NodeFacts> facts = program.plan(shapes);
  for (std::size_t i = 0; i < facts.size(); ++i) {
    if (program.graph().nodes[i].span.name == node.span.name) kernel = facts[i].kernel;
  }
  return results;
}

}  // namespace

void run_twins(const Model& model, const Graph& graph, const Feeds& feeds, NodeObserver observe) {
  const std::vector<Tensor> inputs = ordered_feeds(model.inputs, feeds);
  check_inputs(model.inputs, inputs);
  const ThreadScope scope(model.threads);
  const MemoryBudget budget(model.memory_limit);
  std::unordered_set<const Node*> seen;
  interpret(graph, inputs,
            [&](const Graph& owner, const Node& node, Inputs given, const std::vector<Tensor>& results) {
              if (seen.insert(&node).second) observe(owner, node, given, results);
            });
}

std::vector<LayerComparison> compare_layers(const Model& model, const Feeds& feeds) {
  std::vector<LayerComparison> layers;
  Graph graph = model.portable_with_weights();
  if (model.options.precision == Precision::Fast) round_block_data(graph);
  run_twins(model, graph, feeds,
            [&](const Graph& owner, const Node& node, Inputs inputs, const std::vector<Tensor>& expected) {
              if (node.region == kNoRegion) return;
              LayerComparison& layer =
                  layers.emplace_back(LayerComparison{node.span.name, node.op->spec().type});
              measure_difference(*node.op, inputs, expected,
                                 run_offloaded(model, owner, node, inputs, layer.kernel), layer);
              if (const auto* op = node.as<Contraction>())
                layer.saturating_pairs = count_saturating_pairs(*op, inputs);
            });
  return layers;
}

std::vector<LayerComparison> compare_layers(const Session& session, const Feeds& feeds) {
  return compare_layers(*model_for(session.model(), feeds), feeds);
}

}  // namespace blocq

#include "ops/interpreter.h"

#include <ranges>

#include "base/checkpoint.h"
#include "ir/traits.h"
#include "ops/control/control_flow.h"

namespace blocq {
namespace {

std::vector<Tensor> gather(const Graph& graph, const std::vector<Tensor>& tensors,
                           const std::vector<ValueId>& ids) {
  std::vector<Tensor> gathered;
  gathered.reserve(ids.size());
  for (const ValueId id : ids)
    gathered.push_back(id == kNoValue ? Tensor() : graph.constant(id) ? *graph.constant(id) : tensors[id]);
  return gathered;
}

}  // namespace

std::vector<Tensor> interpret(const Graph& graph, std::span<const Tensor> inputs) {
  return interpret(graph, inputs, [](const Graph&, const Node&, Inputs, const std::vector<Tensor>&) {});
}

std::vector<Tensor> interpret(const Graph& graph, std::span<const Tensor> inputs, NodeObserver observe) {
  if (inputs.size() != graph.inputs.size())
    fail("the graph takes ", graph.inputs.size(), " inputs, not ", inputs.size());
  std::vector<Tensor> tensors(graph.values.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Value& input = graph.values[graph.inputs[i]];
    if (inputs[i].type() != input.type)
      fail("input ", quote(input.name), " must be ", input.type, ", not ", inputs[i].type());
    tensors[graph.inputs[i]] = inputs[i];
  }

  std::vector<int> uses_left = count_uses(graph);
  const auto run_body = [&](const Graph& body, std::span<const Tensor> given) {
    return interpret(body, given, observe);
  };
  for (const Node& node : graph.nodes) {
    checkpoint();
    const auto* control = node.as<ControlFlow>();
    blaming(node, [&] {
      const std::vector<Tensor> arguments = gather(graph, tensors, node.inputs);
      std::vector<Tensor> results =
          control ? control->evaluate_with(arguments, run_body) : node.op->evaluate(arguments);
      observe(graph, node, arguments, results);
      for (std::size_t i = 0; i < node.outputs.size(); ++i)
        tensors[node.outputs[i]] = std::move(results.at(i));
    });
    for (const ValueId id : node.inputs) {
      if (id != kNoValue && --uses_left[id] == 0) tensors[id] = {};
    }
  }
  return gather(graph, tensors, graph.outputs);
}

std::vector<Tensor> foresee_results(const Graph& graph, const Node& node, const std::vector<Tensor>& inputs) {
  const bool draws = node.op->traits().runs_every_call;
  if (draws && node.op->has_dynamic_shapes()) return {};
  bool computable = !draws;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (node.inputs[i] != kNoValue && !inputs[i].defined()) return {};
    const bool has_elements = inputs[i].data() != nullptr || inputs[i].size() == 0;
    if (has_elements || node.op->reads_only_shapes()) continue;
    if (node.op->has_dynamic_shapes() || node.op->shapes_depend_on(i)) return {};
    computable = false;
  }
  if (computable) return node.op->evaluate(inputs);
  std::vector<Tensor> results;
  for (const Shape& shape : node.op->result_shapes(inputs) | std::views::take(node.outputs.size()))
    results.push_back(placeholder(graph.type_of(node.outputs[results.size()]), shape));
  return results;
}

std::vector<Tensor> foresee_outputs(const Graph& graph, std::span<const Tensor> inputs) {
  std::vector<Tensor> tensors(graph.values.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) tensors[graph.inputs.at(i)] = inputs[i];
  for (const Node& node : graph.nodes) {
    checkpoint();
    std::vector<Tensor> results = foresee_results(graph, node, gather(graph, tensors, node.inputs));
    for (std::size_t i = 0; i < node.outputs.size() && !results.empty(); ++i)
      tensors[node.outputs[i]] = std::move(results.at(i));
  }
  return gather(graph, tensors, graph.outputs);
}

}  // namespace blocq

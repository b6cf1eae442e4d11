#include "ops/interpreter.h"

#include "base/checkpoint.h"
#include "ops/control/control_flow.h"

namespace blocq {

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
  const auto gather = [&](const std::vector<ValueId>& ids) {
    std::vector<Tensor> gathered;
    gathered.reserve(ids.size());
    for (const ValueId id : ids)
      gathered.push_back(id == kNoValue ? Tensor() : graph.constant(id) ? *graph.constant(id) : tensors[id]);
    return gathered;
  };

  std::vector<int> uses_left = count_uses(graph);
  const auto run_body = [&](const Graph& body, std::span<const Tensor> given) {
    return interpret(body, given, observe);
  };
  for (const Node& node : graph.nodes) {
    checkpoint();
    const auto* control = node.as<ControlFlow>();
    blaming(node, [&] {
      const std::vector<Tensor> arguments = gather(node.inputs);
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
  return gather(graph.outputs);
}

}  // namespace blocq

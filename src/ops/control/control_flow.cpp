#include "ops/control/control_flow.h"

#include <algorithm>

#include "ir/bodies.h"
#include "ir/traits.h"
#include "ops/interpreter.h"

namespace blocq {

std::vector<Tensor> ControlFlow::evaluate(Inputs inputs) const {
  return evaluate_with(
      inputs, [](const Graph& body, std::span<const Tensor> given) { return interpret(body, given); });
}

Traits ControlFlow::traits() const {
  // Kernels take over the weights of their layers, so a body with a layer cannot be interpreted while a plan
  // is made.
  const auto needs_a_call = [](const Node& node) {
    const Traits inner = node.op->traits();
    return inner.runs_every_call || inner.multiplies_weights || node.op->is_contraction();
  };
  Traits traits;
  for (const NamedBody& body : bodies_of(*this))
    traits.runs_every_call |= std::ranges::any_of(body.graph->nodes, needs_a_call);
  return traits;
}

}  // namespace blocq

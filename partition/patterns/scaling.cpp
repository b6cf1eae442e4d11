#include "partition/patterns/scaling.h"

#include "base/dtype.h"

namespace blocq {

std::optional<Scaling> scaling_of(const GraphView& graph, const Node& node) {
  if (!is_any(*node.op, {"Mul", "Div"}) || graph.type_of(node.outputs[0]) != DType::Float32)
    return std::nullopt;
  if (graph.facts(node.inputs[1]).size == 1) return Scaling{&node, node.inputs[0], node.inputs[1]};
  if (graph.facts(node.inputs[0]).size == 1 && node.op->is("Mul"))
    return Scaling{&node, node.inputs[1], node.inputs[0]};
  return std::nullopt;
}

ValueId factor_input(Patch& patch, const Scaling& scaling) {
  if (scaling.node->op->is("Mul")) return scaling.scalar;
  if (const Tensor* divisor = patch.tensor_of(scaling.scalar))
    return patch.constant("factor", make_scalar(1 / *divisor->data<float>()));
  return patch.add(*scaling.node, make_op("Reciprocal"), {scaling.scalar});
}

}  // namespace blocq

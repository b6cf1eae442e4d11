#include "runtime/plan/lower/fallback.h"

#include "runtime/fallback/portable_step.h"

namespace blocq {

void lower_to_fallback(const Lowering& node) {
  if (!node.op->is_view()) return lower_to_portable(node, Order::RowMajor);
  node.builder.alias(*node.outputs[0], Order::RowMajor, node.builder.read(*node.inputs[0], Order::RowMajor));
  node.set_kernel("view");
}

void lower_to_portable(const Lowering& node, Order order) {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::vector<BufferId> reads;
  std::vector<BufferId> writes;
  for (const PlanTensor* input : node.inputs) {
    const Order input_order = inputs.empty() ? order : Order::RowMajor;
    reads.push_back(node.read(inputs.size(), input_order));
    inputs.push_back(input->present() ? placeholder(input->type, memory_shape(input->shape, input_order))
                                      : Tensor());
  }
  for (PlanTensor* output : node.outputs) {
    outputs.push_back(placeholder(output->type, memory_shape(output->shape, order)));
    writes.push_back(node.builder.write(*output, order));
  }
  node.facts.on_fallback = true;
  node.add_step(
      make_portable_step(node.op, std::move(inputs), std::move(outputs), portable_kernel_name(*node.op)),
      std::move(reads), std::move(writes));
}

}  // namespace blocq

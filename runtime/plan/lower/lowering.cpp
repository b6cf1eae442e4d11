#include "runtime/plan/lower/lowering.h"

#include "ops/fused/contraction.h"
#include "runtime/step/packed_weight.h"

namespace blocq {

std::vector<Tensor> Lowering::input_tensors() const {
  std::vector<Tensor> tensors;
  tensors.reserve(inputs.size());
  for (const PlanTensor* input : inputs) {
    const bool as_is = input->constant.defined() || !input->present();
    tensors.push_back(as_is ? input->constant : placeholder(input->type, input->shape));
  }
  return tensors;
}

StepRequest Lowering::request() const {
  StepRequest request{op, {}, {}, context.target, context.threads, weight, context.memory_limit};
  for (const PlanTensor* input : inputs) {
    // Folded values are not shown to kernels as constants. They are new in each plan, and a form that was
    // derived from one would stay with the PackedWeight for good.
    const bool hidden = input->folded && !op->shapes_depend_on(request.inputs.size());
    request.inputs.push_back({input->type, input->shape, hidden ? Tensor() : input->constant});
  }
  for (const PlanTensor* output : outputs) request.outputs.push_back({output->type, output->shape, {}});
  return request;
}

BufferId Lowering::read(std::size_t input, Order order) const {
  return builder.read(weight && input == kWeight ? *builder.add_constant(weight->stored()) : *inputs[input],
                      order);
}

void Lowering::add_step(std::unique_ptr<Step> step, Order order) const {
  std::vector<BufferId> reads;
  std::vector<BufferId> writes;
  reads.reserve(inputs.size());
  writes.reserve(outputs.size());
  for (PlanTensor* input : inputs) reads.push_back(builder.read(*input, order));
  for (PlanTensor* output : outputs) writes.push_back(builder.write(*output, order));
  add_step(std::move(step), std::move(reads), std::move(writes));
}

void Lowering::add_step(std::unique_ptr<Step> step, std::vector<BufferId> reads,
                        std::vector<BufferId> writes) const {
  const bool first = facts.kernel.empty();
  if (first) {
    facts.kernel = step->kernel();
    facts.kernel_layout = step->kernel_layout();
    facts.rounds_to = step->rounds_to();
  }
  builder.add_step(std::move(step), std::move(reads), std::move(writes), first ? facts.macs : 0);
}

void Lowering::set_kernel(std::string kernel) const { facts.kernel = std::move(kernel); }

}  // namespace blocq

#include "runtime/plan/lower/region.h"

#include <algorithm>

#include "ops/attention/cached.h"
#include "ops/attention/rotary.h"
#include "ops/fused/contraction.h"
#include "ops/fused/depth.h"
#include "ops/fused/norm.h"
#include "ops/fused/pointwise.h"
#include "ops/fused/pool.h"
#include "ops/recurrent/recurrence.h"
#include "runtime/kernels/cache/cached_attention.h"
#include "runtime/kernels/pointwise/interleaving_step.h"
#include "runtime/kernels/pointwise/pointwise.h"
#include "runtime/kernels/pool/pool.h"
#include "runtime/kernels/recurrent/recurrence.h"
#include "runtime/kernels/rotary.h"
#include "runtime/plan/candidates.h"
#include "runtime/plan/lower/fallback.h"
#include "runtime/plan/lower/movement.h"
#include "runtime/plan/lower/norm.h"
#include "runtime/step/layer_shape.h"

namespace blocq {
namespace {

void lower_pointwise(const Lowering& node, const FusedPointwise& op) {
  PlanTensor& output = *node.outputs[0];
  const bool any_channels_last = std::ranges::any_of(node.inputs, &PlanTensor::only_channels_last);
  if (output.wanted_channels_last && !any_channels_last) {
    if (auto step = make_interleaving_step(op.params(), node.request())) {
      return node.add_step(std::move(step), {node.builder.read(*node.inputs[0], Order::RowMajor)},
                           {node.builder.write(output, Order::ChannelsLast)});
    }
  }

  const Order order = any_channels_last ? Order::ChannelsLast : Order::RowMajor;
  std::vector<Shape> shapes;
  std::vector<BufferId> reads;
  for (PlanTensor* input : node.inputs) {
    // Broadcasting aligns the last axes, so an operand gets the result's rank before its axes are reordered.
    if (input->shape.size() < output.shape.size()) {
      Shape ranked(output.shape.size() - input->shape.size(), 1);
      ranked.insert(ranked.end(), input->shape.begin(), input->shape.end());
      const BufferId elements = node.builder.read(*input, Order::RowMajor);
      input = node.builder.add_tensor(input->type, std::move(ranked));
      node.builder.alias(*input, Order::RowMajor, elements);
    }
    shapes.push_back(memory_shape(input->shape, order));
    reads.push_back(node.builder.read(*input, order));
  }
  node.add_step(make_pointwise_step(op.params(), shapes, memory_shape(output.shape, order)), std::move(reads),
                {node.builder.write(output, order)});
}

// Kernels take only operands of the result's own shape and those along its channels, so an epilogue is cut
// before the first that is neither, and the rest of it becomes a pointwise step. Returns whether the epilogue
// was cut.
bool lower_with_cut_epilogue(const Lowering& node, const Contraction& op) {
  const Epilogue& whole = op.common().epilogue;
  if (whole.operand_count() == 0) return false;
  ContractionParams head = op.common();
  head.epilogue = {};
  std::vector<Tensor> plain_inputs = node.input_tensors();
  plain_inputs.resize(kFirstEpilogueOperand);
  const Shape shape = op.with(head)->result_shapes(plain_inputs)[0];

  auto operand = node.inputs.begin() + kFirstEpilogueOperand;
  auto cut = whole.steps.begin();
  for (; cut != whole.steps.end(); ++cut) {
    if (!std::holds_alternative<Combine>(*cut)) continue;
    Operand seen = **operand;
    if ((*operand)->folded) seen.constant = {};
    const bool along_channels = varies_only_by_column(op, seen, shape);
    if ((*operand)->shape != shape && !along_channels) break;
    ++operand;
  }
  if (cut == whole.steps.end()) return false;

  head.epilogue.steps.assign(whole.steps.begin(), cut);
  if (const auto* rounding =
          head.epilogue.steps.empty() ? nullptr : std::get_if<RoundTrip>(&head.epilogue.steps.back())) {
    head.epilogue.output = rounding->quantization;
    head.epilogue.steps.pop_back();
  }
  PlanTensor* between = node.builder.add_tensor(head.epilogue.result_type(), shape);
  const PointwiseParams tail{head.epilogue.output, {{cut, whole.steps.end()}, whole.output, whole.table}};
  std::vector<PlanTensor*> tail_inputs = {between};
  tail_inputs.insert(tail_inputs.end(), operand, node.inputs.end());

  lower_in_region({node.builder,
                   node.context,
                   op.with(head),
                   {node.inputs.begin(), operand},
                   {between},
                   node.facts,
                   node.weight});
  lower_in_region({node.builder, node.context, std::make_shared<FusedPointwise>(tail), tail_inputs,
                   node.outputs, node.facts});
  return true;
}

void lower_to_candidate(const Lowering& node) {
  Binding binding = node.context.candidates->bind(node.request());
  node.facts.on_fallback = binding.on_fallback;
  if (binding.on_fallback && node.context.candidates->required())
    fail("offloading is required, but this would run on the fallback: ",
         why_on_fallback(*node.op, node.facts));

  const bool channels_last = !binding.on_fallback && dynamic_cast<const FusedConv*>(node.op.get()) != nullptr;
  const Order order = channels_last ? Order::ChannelsLast : Order::RowMajor;
  std::vector<BufferId> reads;
  std::vector<BufferId> writes;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const bool activation =
        i == kData || (i >= kFirstEpilogueOperand && node.inputs[i]->shape == node.outputs[0]->shape);
    const bool held_by_step = i == kWeight && node.weight != nullptr && !binding.on_fallback;
    reads.push_back(held_by_step ? kNoBuffer : node.read(i, activation ? order : Order::RowMajor));
  }
  writes.reserve(node.outputs.size());
  for (PlanTensor* output : node.outputs) writes.push_back(node.builder.write(*output, order));
  node.add_step(std::move(binding.step), std::move(reads), std::move(writes));
}

void lower_contraction(Lowering node, const Contraction& op) {
  while (node.inputs.size() < kFirstEpilogueOperand) node.inputs.push_back(node.builder.add_constant({}));
  if (!lower_with_cut_epilogue(node, op)) lower_to_candidate(node);
}

bool is_empty(const PlanTensor* tensor) { return element_count(tensor->shape) == 0; }

}  // namespace

void lower_in_region(const Lowering& node) {
  const Op* op = node.op.get();
  if (dynamic_cast<const CachedAttention*>(op))
    return node.add_step(own::make_cached_attention_step(node.request()), Order::RowMajor);
  if (is_empty(node.inputs[0]) || std::ranges::any_of(node.outputs, is_empty)) return lower_to_fallback(node);
  if (const auto* contraction = dynamic_cast<const Contraction*>(op))
    return lower_contraction(node, *contraction);
  if (auto step = dynamic_cast<const Recurrence*>(op) ? own::make_recurrence_step(node.request()) : nullptr)
    return node.add_step(std::move(step), Order::RowMajor);
  if (op->is_contraction()) return lower_to_candidate(node);
  if (const auto* pointwise = dynamic_cast<const FusedPointwise*>(op))
    return lower_pointwise(node, *pointwise);
  if (const auto* pool = dynamic_cast<const FusedPool*>(op)) {
    return node.add_step(make_pool_step(*pool, node.inputs[0]->shape), Order::ChannelsLast);
  }
  if (const auto* norm = dynamic_cast<const FusedNorm*>(op)) return lower_norm(node, *norm);
  if (op->is("InstanceNormalization") && lower_instance_norm(node)) return;
  if (auto step = dynamic_cast<const Rotary*>(op) ? make_rotary_step(node.request()) : nullptr)
    return node.add_step(std::move(step), Order::RowMajor);
  if (!lower_movement(node)) lower_to_fallback(node);
}

bool has_region_kernel(const Op& op) {
  return op.is_contraction() || dynamic_cast<const FusedPointwise*>(&op) != nullptr ||
         dynamic_cast<const FusedPool*>(&op) != nullptr || dynamic_cast<const FusedNorm*>(&op) != nullptr ||
         dynamic_cast<const Rotary*>(&op) != nullptr || moves_in_region(op);
}

std::string why_on_fallback(const Op& op, const NodeFacts& facts) {
  if (facts.wide_sums) return std::string(kWhyWideSums);
  if (op.is_contraction()) return "no kernel of the region takes it at these shapes";
  return str("the fallback's kernel for ", printable(op.spec().type), " runs between the region's steps");
}

}  // namespace blocq

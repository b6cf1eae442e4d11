#include "runtime/plan/lower/norm.h"

#include <algorithm>

#include "runtime/kernels/norm/channel_moments.h"
#include "runtime/kernels/norm/norm.h"
#include "runtime/plan/lower/region.h"

namespace blocq {
namespace {

using Tensors = std::vector<PlanTensor*>;

void lower_part(const Lowering& node, OpPtr part, Tensors inputs, PlanTensor* output) {
  lower_in_region({node.builder, node.context, std::move(part), std::move(inputs), {output}, node.facts});
}

void lower_epilogue(const Lowering& node, PlanTensor* values, Epilogue epilogue, Tensors operands,
                    PlanTensor* output) {
  operands.insert(operands.begin(), values);
  lower_part(node, std::make_shared<FusedPointwise>(PointwiseParams{{}, std::move(epilogue)}),
             std::move(operands), output);
}

/// The shape in which one element for each channel of `images` broadcasts to `data`.
Shape per_channel_shape(const Shape& data, std::int64_t images) {
  Shape shape(data.size(), 1);
  shape[0] = images;
  shape[1] = data[1];
  return shape;
}

/// Normalizes each channel over all its pixels where they lie, and applies an epilogue in the same pass.
void normalize_channels(const Lowering& node, PlanTensor* values, float epsilon, Epilogue epilogue,
                        Tensors operands) {
  const Shape shape = per_channel_shape(values->shape, values->shape[0]);
  const Tensors moments = {node.builder.add_tensor(DType::Float32, shape),
                           node.builder.add_tensor(DType::Float32, shape)};
  node.add_step(
      make_channel_moments_step(values->shape, epsilon), {node.builder.read(*values, Order::ChannelsLast)},
      {node.builder.write(*moments[0], Order::RowMajor), node.builder.write(*moments[1], Order::RowMajor)});
  const std::vector<EpilogueStep> steps = {Combine{Combine::Kind::Add}, Combine{Combine::Kind::Mul}};
  if (operands.size() + moments.size() <= Epilogue::kMostOperands) {
    epilogue.steps.insert(epilogue.steps.begin(), steps.begin(), steps.end());
    operands.insert(operands.begin(), moments.begin(), moments.end());
  } else {
    PlanTensor* normalized = node.builder.add_tensor(DType::Float32, values->shape);
    lower_epilogue(node, std::exchange(values, normalized), {steps}, moments, normalized);
  }
  lower_epilogue(node, values, std::move(epilogue), std::move(operands), node.outputs[0]);
}

}  // namespace

void lower_norm(const Lowering& node, const FusedNorm& op) {
  const NormParams& params = op.params();
  const Shape shape = op.normalized_shape(node.input_tensors());
  const auto first_after = node.inputs.begin() + static_cast<std::ptrdiff_t>(op.first_epilogue_operand());
  // The last axis of a 1-D conv's result is that of its pixels.
  const bool is_instance_norm =
      params.kind == NormParams::Kind::Layer && shape.size() == 3 &&
      std::any_of(node.inputs.begin(), first_after, std::mem_fn(&PlanTensor::only_channels_last));
  if (auto step = is_instance_norm ? nullptr : make_norm_step(node.request()))
    return node.add_step(std::move(step), Order::RowMajor);

  // Operands that broadcast in other ways than the kernel takes go into pointwise steps on either side.
  PlanTensor* values = node.inputs[0];
  if (params.before.input || !params.before.epilogue.empty()) {
    values = node.builder.add_tensor(DType::Float32, shape);
    lower_part(node, std::make_shared<FusedPointwise>(params.before), {node.inputs.begin(), first_after},
               values);
  }
  const Tensors operands(first_after, node.inputs.end());
  if (is_instance_norm) return normalize_channels(node, values, params.epsilon, params.epilogue, operands);
  PlanTensor* normalized = node.builder.add_tensor(DType::Float32, shape);
  lower_part(node, std::make_shared<FusedNorm>(NormParams{params.kind, params.epsilon}), {values},
             normalized);
  lower_epilogue(node, normalized, params.epilogue, operands, node.outputs[0]);
}

bool lower_instance_norm(const Lowering& node) {
  PlanTensor* values = node.inputs[0];
  const auto is_float = [](const PlanTensor* input) { return input->type == DType::Float32; };
  if (!values->only_channels_last() || !std::ranges::all_of(node.inputs, is_float)) return false;
  Tensors operands;
  for (PlanTensor* parameter : {node.inputs[1], node.inputs[2]}) {
    operands.push_back(node.builder.add_tensor(DType::Float32, per_channel_shape(values->shape, 1)));
    node.builder.alias(*operands.back(), Order::RowMajor, node.builder.read(*parameter, Order::RowMajor));
  }
  normalize_channels(node, values, node.op->spec().attributes.get("epsilon", 1e-5F),
                     {{Combine{Combine::Kind::Mul}, Combine{Combine::Kind::Add}}}, operands);
  return true;
}

}  // namespace blocq

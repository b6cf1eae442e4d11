// Folds what scales or shifts the result of a fused contraction into its scales, weight and bias.
#include <algorithm>
#include <cmath>

#include "base/dtype.h"
#include "ops/blockwise/dense.h"
#include "simplify/rules.h"
#include "simplify/support/constants.h"

namespace blocq {
namespace {

/// The contraction that yields `value`, if nothing else reads it and its epilogue is empty. A block-quantized
/// one is left out: its scales are packed, so scaling goes into its epilogue instead.
const Node* open_contraction(const GraphView& graph, ValueId value) {
  const Node* node = graph.producer(value);
  const auto* op = node ? node->as<Contraction>() : nullptr;
  const bool open = op && !node->as<FusedBlockDense>() && node->outputs.size() == 1 &&
                    graph.use_count(value) == 1 && op->common().epilogue.empty();
  return open ? node : nullptr;
}

std::vector<ValueId> all_inputs(const Node& layer) {
  std::vector<ValueId> inputs = layer.inputs;
  inputs.resize(kFirstEpilogueOperand, kNoValue);
  return inputs;
}

/// 1 where the channels are not known, so that only a scalar fits them.
std::int64_t channel_count(const GraphView& graph, const Node& layer) {
  const Tensor* weight = graph.constant(layer.inputs[kWeight]);
  if (!layer.as<FusedMatMul>()) return weight->shape()[0];
  return weight && weight->rank() >= 2 ? weight->shape().back() : 1;
}

/// A constant that broadcasts over a layer's result with one value per channel, and leaves its shape alone.
std::optional<Floats> per_channel_constant(const GraphView& graph, const Node& layer, ValueId value) {
  const Tensor* stored = graph.constant(stored_constant(graph, value));
  const std::int64_t rank = graph.facts(layer.outputs[0]).min_rank;
  const std::int64_t channels = channel_count(graph, layer);
  if (!stored || stored->rank() > rank || (stored->size() != 1 && stored->size() != channels))
    return std::nullopt;
  if (!lies_along(stored->shape(), layer.as<FusedConv>() ? rank - 2 : 0)) return std::nullopt;
  const Tensor tensor = float_constant(graph, value);
  if (!tensor.defined()) return std::nullopt;
  return spread(&tensor, channels, 0);
}

/// factor * x + offset, per channel. An empty list leaves its step out.
struct Affine {
  Floats factor;
  Floats offset;
};

std::optional<Affine> batch_norm_affine(const GraphView& graph, const Node& node, const Node& layer) {
  if (node.outputs.size() != 1 || integer_attribute(node, "training_mode", 0) != 0) return std::nullopt;
  if (!layer.as<FusedConv>() && !(layer.as<FusedDense>() && graph.facts(layer.outputs[0]).has_rank(2)))
    return std::nullopt;
  const std::int64_t channels = channel_count(graph, layer);
  std::vector<Floats> parameters;
  for (std::size_t i = 1; i <= 4; ++i) {
    const Tensor tensor = float_constant(graph, node.input(i));
    if (!tensor.defined() || tensor.shape() != Shape{channels}) return std::nullopt;
    parameters.push_back(spread(&tensor, channels, 0));
  }
  Affine affine{parameters[0], parameters[1]};
  const double epsilon = float_attribute(node, "epsilon", 1e-5F);
  for (std::int64_t i = 0; i < channels; ++i) {
    const double factor = affine.factor[i] / std::sqrt(parameters[3][i] + epsilon);
    affine.factor[i] = static_cast<float>(factor);
    affine.offset[i] = static_cast<float>(affine.offset[i] - parameters[2][i] * factor);
  }
  return affine;
}

std::optional<Affine> affine_of(const GraphView& graph, const Node& node, const Node& layer,
                                std::size_t side) {
  if (node.op->is("BatchNormalization")) return batch_norm_affine(graph, node, layer);
  auto operand = per_channel_constant(graph, layer, node.inputs[1 - side]);
  if (!operand) return std::nullopt;
  for (float& element : *operand) {
    if (node.op->is("Sub")) element = -element;
    if (node.op->is("Div")) element = 1 / element;
  }
  return is_any(*node.op, {"Add", "Sub"}) ? Affine{{}, *operand} : Affine{*operand, {}};
}

bool all_finite(const Floats& elements) {
  return std::ranges::all_of(elements, [](float element) { return std::isfinite(element); });
}

/// Multiplies each output channel of a weight by its factor.
Tensor scaled(const Tensor& tensor, const Floats& factors) {
  Tensor result = tensor.clone();
  const std::int64_t run = result.size() / std::ssize(factors);
  float* element = result.data<float>();
  for (const float factor : factors) {
    for (std::int64_t i = 0; i < run; ++i) *element++ *= factor;
  }
  return result;
}

bool can_scale(const GraphView& graph, const Node& layer) {
  // Scaling a float weight that others read would make a copy of it.
  if (!is_8bit(graph.type_of(layer.inputs[kData])))
    return !layer.as<FusedMatMul>() && graph.use_count(layer.inputs[kWeight]) == 1;
  const Tensor* scale = graph.constant(layer.input(kWeightScale));
  if (!scale) return layer.input(kWeightScale) == kNoValue;
  return scale->size() == 1 || scale->size() == channel_count(graph, layer);
}

/// Multiplies the layer's weight, or its scale, by `factors`.
void scale_weight(const GraphView& graph, const Floats& factors, Patch& patch, std::vector<ValueId>& inputs) {
  const std::string& name = graph.name_of(inputs[kWeight]);
  if (!is_8bit(graph.type_of(inputs[kData]))) {
    inputs[kWeight] = patch.constant(name, scaled(*graph.constant(inputs[kWeight]), factors));
    return;
  }
  Floats scales = spread(graph.constant(inputs[kWeightScale]), std::ssize(factors), 1);
  for (std::size_t i = 0; i < scales.size(); ++i) scales[i] *= factors[i];
  if (std::ranges::count(scales, scales[0]) == std::ssize(scales)) scales.resize(1);
  inputs[kWeightScale] = patch.constant(str(name, ".scale"), make_vector(scales));
}

Outcome apply_affine(const GraphView& graph, const Node& node, const Node& layer, const Affine& affine) {
  if (!all_finite(affine.factor) || !all_finite(affine.offset)) return {};
  if (!affine.factor.empty() && !can_scale(graph, layer)) return {};
  if (!affine.offset.empty() && layer.as<FusedMatMul>()) return {};

  Patch patch(graph);
  std::vector<ValueId> inputs = all_inputs(layer);
  if (!affine.factor.empty()) scale_weight(graph, affine.factor, patch, inputs);
  if (!affine.offset.empty() || inputs[kBias] != kNoValue) {
    Floats bias = spread(graph.constant(inputs[kBias]), channel_count(graph, layer), 0);
    for (std::size_t i = 0; i < affine.factor.size(); ++i) bias[i] *= affine.factor[i];
    for (std::size_t i = 0; i < affine.offset.size(); ++i) bias[i] += affine.offset[i];
    inputs[kBias] = patch.constant(str(graph.name_of(layer.inputs[kWeight]), ".bias"), make_vector(bias));
  }
  patch.replace(node.outputs[0], patch.add(layer, layer.op, std::move(inputs)));
  return patch;
}

Outcome fold_cast(const GraphView& graph, const Node& cast) {
  const Node* layer = open_contraction(graph, cast.inputs[0]);
  if (!layer || graph.type_of(cast.outputs[0]) != DType::Float32) return {};
  const Contraction& op = *layer->as<Contraction>();
  if (!op.common().integer_result) return {};
  return substitute(graph, cast, *layer, op.with({}), layer->inputs);
}

/// Takes a run-time scalar as the data's scale, and a constant that multiplies it as the weight's.
Outcome fold_run_time_factor(const GraphView& graph, const Node& node, const Node& layer, ValueId factor) {
  const auto is_scalar = [&](ValueId value) {
    const ShapeFacts facts = graph.facts(value);
    return facts.size == 1 && facts.exact && facts.min_rank <= graph.facts(layer.outputs[0]).min_rank &&
           stored_constant(graph, value) == kNoValue;
  };
  Patch patch(graph);
  std::vector<ValueId> inputs = all_inputs(layer);
  if (is_scalar(factor)) inputs[kDataScale] = factor;
  const Node* product = graph.producer(factor, "Mul");
  for (std::size_t side = 0; product && side < 2; ++side) {
    if (!is_scalar(product->inputs[side]) || !can_scale(graph, layer)) continue;
    if (const auto scales = per_channel_constant(graph, layer, product->inputs[1 - side])) {
      inputs[kDataScale] = product->inputs[side];
      scale_weight(graph, *scales, patch, inputs);
    }
  }
  if (inputs[kDataScale] == kNoValue) return {};
  patch.replace(node.outputs[0], patch.add(layer, layer.op, std::move(inputs)));
  return patch;
}

/// A quantizer may add a conv's bias to its integer sum, in units of the run-time scale. This turns (sum +
/// bias) * scale into sum * scale + bias * scale, so that both terms can be fused into the layer.
Outcome scale_before_integer_bias(const GraphView& graph, const Node& node, std::size_t side) {
  const Node* cast = graph.producer(node.inputs[side], "Cast");
  const Node* add = cast ? graph.producer(cast->inputs[0], "Add") : nullptr;
  if (!add || graph.use_count(cast->outputs[0]) != 1 || graph.use_count(add->outputs[0]) != 1) return {};
  for (const std::size_t addend : {0, 1}) {
    const Node* layer = open_contraction(graph, add->inputs[addend]);
    if (!layer || !layer->as<Contraction>()->common().integer_result) continue;
    // Two sums may cancel, which float32 would not do exactly.
    if (graph.producer(add->inputs[1 - addend]) &&
        graph.producer(add->inputs[1 - addend])->op->is_contraction())
      return {};
    Patch patch(graph);
    const auto scaled_part = [&](ValueId integers) {
      return patch.add(node, node.op, {patch.add(*cast, cast->op, {integers}), node.inputs[1 - side]});
    };
    const ValueId bias = scaled_part(add->inputs[1 - addend]);
    patch.replace(node.outputs[0], patch.add(*add, add->op, {scaled_part(add->inputs[addend]), bias}));
    return patch;
  }
  return {};
}

}  // namespace

Outcome fold_dynamic_scale(const GraphView& graph, const Node& node) {
  if (node.op->is("Cast")) return fold_cast(graph, node);
  if (!node.op->is("Mul") || graph.type_of(node.outputs[0]) != DType::Float32) return {};
  for (const std::size_t side : {0, 1}) {
    if (Outcome moved = scale_before_integer_bias(graph, node, side); moved.patch) return moved;
    const Node* layer = open_contraction(graph, node.inputs[side]);
    if (layer && is_8bit(graph.type_of(layer->inputs[kData])) && layer->input(kDataScale) == kNoValue &&
        layer->input(kBias) == kNoValue) {
      return fold_run_time_factor(graph, node, *layer, node.inputs[1 - side]);
    }
  }
  return {};
}

Outcome fold_affine(const GraphView& graph, const Node& node) {
  const bool commutes = is_any(*node.op, {"Add", "Mul"});
  if (!commutes && !is_any(*node.op, {"Sub", "Div", "BatchNormalization"})) return {};
  if (graph.type_of(node.outputs[0]) != DType::Float32) return {};
  for (std::size_t side = 0; side < (commutes ? 2U : 1U); ++side) {
    const Node* layer = open_contraction(graph, node.inputs[side]);
    if (const auto affine = layer ? affine_of(graph, node, *layer, side) : std::nullopt)
      return apply_affine(graph, node, *layer, *affine);
  }
  return {};
}

}  // namespace blocq

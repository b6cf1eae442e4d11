// Data movement commutes with per-tensor quantization, and is four times cheaper on the 8-bit side.
#include <algorithm>
#include <array>

#include "base/dtype.h"
#include "ops/window.h"
#include "simplify/rules.h"
#include "simplify/support/constants.h"
#include "simplify/support/permutation.h"
#include "simplify/support/quantized.h"

namespace blocq {
namespace {

Movement movement_of(const Node& node) { return node.op->traits().movement; }

/// Checks for Pad by name as well as by trait, since pad_stored() builds a new Pad.
bool pads_with_value(const Node& node) { return node.op->is("Pad") && movement_of(node) == Movement::Fills; }

/// Dequantizing keeps the order of values, so it may follow a maximum. NNCF counts on that, and does not
/// quantize again after a max pool.
bool picks_largest(const Node& node) {
  if (!node.op->is("MaxPool") || node.outputs.size() != 1) return false;
  OpReader reader(node.op->spec());
  const Window window = Window::read(reader);
  // A window that covers only padding has no 8-bit maximum.
  for (std::size_t i = 0; i < window.pads.size(); ++i) {
    if (window.kernel_shape.empty() || window.pads[i] >= window.kernel_shape[i % window.kernel_shape.size()])
      return false;
  }
  return std::ranges::all_of(window.dilations, [](std::int64_t dilation) { return dilation == 1; });
}

std::vector<ValueId> with_data(const Node& node, ValueId data) {
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = data;
  return inputs;
}

/// Adds a copy of `node` that reads other data.
ValueId apply_to(Patch& patch, const Node& node, ValueId data) {
  return patch.add(node, node.op, with_data(node, data));
}

/// The same for a node that rearranges, and data of another type.
ValueId rearrange_stored(Patch& patch, const Node& node, ValueId data) {
  std::vector<ValueId> inputs = with_data(node, data);
  // A node that only rearranges ignores its fill value, whose type would no longer match.
  if (const auto fill = node.op->traits().fill_input; fill && *fill < inputs.size()) inputs[*fill] = kNoValue;
  return patch.add(node, node.op, std::move(inputs));
}

std::optional<float> padding_value(const GraphView& graph, const Node& pad) {
  if (pad.input(2) == kNoValue) return float_attribute(pad, "value", 0);
  return float_scalar(graph, pad.input(2), 1);
}

/// Adds the Pad for 8-bit data, in the form that takes its value as an input.
ValueId pad_stored(Patch& patch, const Node& pad, ValueId data, Tensor value) {
  std::vector<ValueId> inputs = with_data(pad, data);
  inputs.resize(std::max<std::size_t>(inputs.size(), 3), kNoValue);
  if (const Ints* pads = pad.op->spec().attributes.find<Ints>("pads"))
    inputs[1] = patch.constant("pads", make_tensor({std::ssize(*pads)}, *pads));
  inputs[2] = patch.constant("padding", std::move(value));
  return patch.add(pad, make_op("Pad"), std::move(inputs));
}

Tensor stored_zero(const Quantization& quantization) {
  const auto byte = static_cast<std::uint8_t>(quantization.zero_point);
  return copy_to_tensor(quantization.type, {}, &byte, 1);
}

Outcome sink_below_concat(const GraphView& graph, const Node& concat, const Node& dequantize) {
  const auto common = quantization_of(graph, dequantize);
  std::vector<ValueId> inputs;
  for (const ValueId input : concat.inputs) {
    const Stored stored = stored_form(graph, input);
    if (!common || stored.quantization != common) return {};
    inputs.push_back(stored.value);
  }
  Patch patch(graph);
  patch.replace(concat.outputs[0],
                apply_to(patch, dequantize, patch.add(concat, concat.op, std::move(inputs))));
  return patch;
}

/// Where an axis of `from` is after a reshape to `to`, if it stays whole.
std::optional<std::int64_t> axis_after_view(const Shape& from, std::int64_t axis, const Shape& to) {
  const std::int64_t before = element_count({from.begin(), from.begin() + axis});
  std::int64_t passed = 1;
  for (std::int64_t i = 0; i < std::ssize(to); passed *= to[i++]) {
    if (passed == before && to[i] == from[axis]) return i;
  }
  return std::nullopt;
}

}  // namespace

Outcome cancel_requantization(const GraphView& graph, const Node& node) {
  if (!node.op->is("QuantizeLinear")) return {};
  const Stored input = stored_form(graph, node.inputs[0]);
  if (!input.quantization || input.quantization != quantization_of(graph, node)) return {};
  return forward(graph, node, input.value);
}

Outcome sink_dequantization(const GraphView& graph, const Node& node) {
  const Node* dequantize = graph.producer(node.input(0), "DequantizeLinear");
  if (!dequantize) return {};
  const ValueId stored = dequantize->inputs[0];
  // An operator such as Shape can read the quantized tensor instead. The type check excludes EyeLike, whose
  // result may take its input's type.
  if (node.op->reads_only_shapes() && node.inputs.size() == 1 &&
      node.op->result_types(std::array{graph.type_of(stored)}) ==
          std::vector{graph.type_of(node.outputs[0])}) {
    Patch patch(graph);
    patch.replace(node.outputs[0], apply_to(patch, node, stored));
    return patch;
  }
  if (!is_8bit(graph.type_of(stored)) || !is_per_tensor(graph, *dequantize)) return {};
  if (movement_of(node) == Movement::Joins) return sink_below_concat(graph, node, *dequantize);

  Patch patch(graph);
  ValueId moved = kNoValue;
  if (movement_of(node) == Movement::Rearranges || movement_of(node) == Movement::Selects) {
    moved = rearrange_stored(patch, node, stored);
  } else if (picks_largest(node) && quantization_of(graph, *dequantize)) {
    moved = apply_to(patch, node, stored);
  } else if (pads_with_value(node) && padding_value(graph, node) == 0.0F) {
    if (const auto quantization = quantization_of(graph, *dequantize))
      moved = pad_stored(patch, node, stored, stored_zero(*quantization));
  }
  if (moved == kNoValue) return {};
  for (const ValueId output : node.outputs) {
    if (graph.use_count(output) > 0) patch.replace(output, apply_to(patch, *dequantize, moved));
    ++moved;
  }
  return patch;
}

Outcome hoist_quantization(const GraphView& graph, const Node& node) {
  if (!node.op->is("QuantizeLinear") || graph.use_count(node.inputs[0]) != 1) return {};
  const Node* mover = graph.producer(node.inputs[0]);
  if (!mover || !quantization_of(graph, node)) return {};

  Patch patch(graph);
  ValueId result = kNoValue;
  if (movement_of(*mover) == Movement::Joins) {
    std::vector<ValueId> inputs;
    for (const ValueId input : mover->inputs) inputs.push_back(apply_to(patch, node, input));
    result = patch.add(*mover, mover->op, std::move(inputs));
  } else if (movement_of(*mover) == Movement::Rearranges) {
    result = rearrange_stored(patch, *mover, apply_to(patch, node, mover->inputs[0]));
  } else if (const auto value = pads_with_value(*mover) ? padding_value(graph, *mover) : std::nullopt) {
    std::vector<Tensor> inputs = {make_scalar(*value), *graph.constant(node.inputs[1])};
    if (const Tensor* zero_point = graph.constant(node.input(2))) inputs.push_back(*zero_point);
    result =
        pad_stored(patch, *mover, apply_to(patch, node, mover->inputs[0]), node.op->evaluate(inputs).front());
  }
  if (result == kNoValue) return {};
  patch.replace(node.outputs[0], result);
  return patch;
}

Outcome sink_weight_dequantization(const GraphView& graph, const Node& node) {
  if (!node.op->is_view() && !node.op->is("Transpose")) return {};
  const Node* dequantize = graph.producer(node.inputs[0], "DequantizeLinear");
  const Tensor* weight = dequantize ? graph.constant(dequantize->inputs[0]) : nullptr;
  if (!weight || weight->size() == 0 || integer_attribute(*dequantize, "block_size", 0) != 0) return {};
  if (graph.type_of(dequantize->inputs[1]) != graph.type_of(node.inputs[0])) return {};
  std::int64_t axis = integer_attribute(*dequantize, "axis", 1);
  if (is_per_tensor(graph, *dequantize)) axis = 0;
  if (axis < 0) axis += weight->rank();
  if (axis < 0 || axis >= weight->rank()) return {};

  Node on_weight{node.op, with_data(node, dequantize->inputs[0])};
  const auto inputs = constant_inputs(graph, on_weight);
  const auto results = inputs ? try_evaluate(*node.op, *inputs) : std::nullopt;
  if (!results) return {};
  std::optional<std::int64_t> new_axis = 0;
  if (const auto permutation = permutation_of(graph, node)) {
    new_axis = std::ranges::find(*permutation, axis) - permutation->begin();
  } else if (!is_per_tensor(graph, *dequantize)) {
    new_axis =
        node.op->is_view() ? axis_after_view(weight->shape(), axis, results->front().shape()) : std::nullopt;
  }
  if (!new_axis) return {};

  Patch patch(graph);
  const ValueId moved = patch.constant(graph.name_of(dequantize->inputs[0]), results->front());
  const OpPtr op = make_op("DequantizeLinear", {{"axis", *new_axis}});
  patch.replace(node.outputs[0], patch.add(*dequantize, op, with_data(*dequantize, moved)));
  return patch;
}

}  // namespace blocq

// Exporters from channels-last frameworks wrap each conv in Transposes. These rules bring them together.
#include "simplify/rules.h"
#include "simplify/support/activation_of.h"
#include "simplify/support/permutation.h"
#include "simplify/support/quantized.h"

namespace blocq {
namespace {

/// An NCHW-to-NHWC Transpose followed by a DequantizeLinear. Models that ONNX Runtime saved have these around
/// each layer.
struct QuantizedImage {
  const Node* dequantize;
  const Node* transpose;
};

std::optional<QuantizedImage> image_of(const GraphView& graph, ValueId value) {
  const Node* dequantize = graph.producer(value, "DequantizeLinear");
  const Node* transpose = dequantize ? graph.producer(dequantize->inputs[0]) : nullptr;
  const auto permutation = transpose ? permutation_of(graph, *transpose) : std::nullopt;
  if (permutation != Ints{0, 2, 3, 1} || !quantization_of(graph, *dequantize)) return std::nullopt;
  return QuantizedImage{dequantize, transpose};
}

/// Sinks the Transpose of a QuantizedImage even if other readers keep the original, since it copies nothing
/// at run time.
Outcome sink_below_dequantization(const GraphView& graph, const Node& node) {
  const bool joins = is_any(*node.op, {"Add", "Mul"});
  const auto first = image_of(graph, node.input(0));
  const auto second = joins ? image_of(graph, node.input(1)) : std::nullopt;
  if (!first || !(joins ? second.has_value() : activation_of(graph, node).has_value())) return {};
  Patch patch(graph);
  const auto channels_first = [&](const QuantizedImage& image) {
    std::vector<ValueId> inputs = image.dequantize->inputs;
    inputs[0] = image.transpose->inputs[0];
    return patch.add(*image.dequantize, image.dequantize->op, std::move(inputs));
  };
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = channels_first(*first);
  if (second) inputs[1] = channels_first(*second);
  const ValueId result = patch.add(node, node.op, std::move(inputs));
  patch.replace(node.outputs[0], patch.add(*first->transpose, first->transpose->op, {result}));
  return patch;
}

}  // namespace

Outcome merge_transposes(const GraphView& graph, const Node& node) {
  const Node* first = node.op->is("Transpose") ? graph.producer(node.inputs[0], "Transpose") : nullptr;
  if (!first) return {};
  const auto inner = permutation_of(graph, *first);
  auto outer = permutation_of(graph, node);
  if (!inner || !outer || inner->size() != outer->size()) return {};
  for (std::int64_t& axis : *outer) axis = (*inner)[axis];
  return substitute(graph, node, node, make_op("Transpose", {{"perm", *outer}}), first->inputs);
}

Outcome sink_transpose(const GraphView& graph, const Node& node) {
  const Node* transpose = graph.producer(node.input(0), "Transpose");
  const auto permutation = transpose ? permutation_of(graph, *transpose) : std::nullopt;
  if (!permutation) return sink_below_dequantization(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = transpose->inputs[0];
  bool frees_one = graph.use_count(node.inputs[0]) == 1;
  if (is_any(*node.op, {"Add", "Mul"})) {
    const Node* other = graph.producer(node.inputs[1], "Transpose");
    if (!other || permutation_of(graph, *other) != permutation) return {};
    inputs[1] = other->inputs[0];
    if (!frees_one) transpose = other;
    frees_one |= graph.use_count(node.inputs[1]) == 1;
  } else if (!activation_of(graph, node)) {
    return {};
  }
  if (!frees_one) return {};
  Patch patch(graph);
  const ValueId result = patch.add(node, node.op, std::move(inputs));
  patch.replace(node.outputs[0], patch.add(*transpose, transpose->op, {result}));
  return patch;
}

}  // namespace blocq

#include <algorithm>

#include "base/dtype.h"
#include "ops/fused/contraction.h"
#include "simplify/rules.h"

namespace blocq {
namespace {

/// A constant with one element, `otherwise` if it is left out, and nothing if it is anything else.
std::optional<double> constant_number(const GraphView& graph, ValueId value, double otherwise) {
  if (value == kNoValue) return otherwise;
  const Tensor* tensor = graph.constant(value);
  return tensor && tensor->size() == 1 ? std::optional(number_at(*tensor)) : std::nullopt;
}

/// The widths of a constant Pad whose value is the conv's zero point, or 0 for float data. Empty for any
/// other Pad.
Ints zero_padding(const GraphView& graph, const Node& pad, const Node& conv) {
  const Attributes& attributes = pad.op->spec().attributes;
  if (attributes.get<std::string>("mode", "constant") != "constant" || pad.input(3) != kNoValue) return {};
  const auto value = constant_number(graph, pad.input(2), float_attribute(pad, "value", 0));
  if (!value || value != constant_number(graph, conv.input(kDataZeroPoint), 0)) return {};
  const Tensor* widths = graph.constant(pad.input(1));
  return widths ? integers_of(*widths) : attributes.get("pads", Ints{});
}

}  // namespace

Outcome fold_padding(const GraphView& graph, const Node& node) {
  const auto* conv = node.as<FusedConv>();
  const Node* pad = conv ? graph.producer(node.inputs[kData], "Pad") : nullptr;
  if (!pad || conv->params().transposed) return {};
  ConvParams params = conv->params();
  Window& window = params.window;
  const std::size_t rank = graph.constant(node.inputs[kWeight])->shape().size();
  const std::size_t spatial = rank - 2;
  const Ints widths = zero_padding(graph, *pad, node);
  const auto are_plain = [](const Ints& list) {
    return std::ranges::all_of(list, [](std::int64_t width) { return width >= 0 && width < (1 << 16); });
  };
  if (widths.size() != 2 * rank || !are_plain(widths) || !are_plain(window.pads)) return {};
  if (widths[0] + widths[1] + widths[rank] + widths[rank + 1] != 0) return {};
  if (window.auto_pad == Window::AutoPad::Valid || window.pads.empty()) window.pads.assign(2 * spatial, 0);
  if (window.auto_pad == Window::AutoPad::Valid) window.auto_pad = Window::AutoPad::NotSet;
  if (window.auto_pad != Window::AutoPad::NotSet || window.pads.size() != 2 * spatial) return {};
  for (std::size_t axis = 0; axis < spatial; ++axis) {
    window.pads[axis] += widths[2 + axis];
    window.pads[spatial + axis] += widths[rank + 2 + axis];
  }
  std::vector<ValueId> inputs = node.inputs;
  inputs[kData] = pad->inputs[0];
  return substitute(graph, node, node, std::make_shared<FusedConv>(std::move(params)), std::move(inputs));
}

}  // namespace blocq

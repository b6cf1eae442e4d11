#include "simplify/support/quantized.h"

#include <algorithm>
#include <cmath>

#include "base/dtype.h"
#include "ops/support/cast.h"

namespace blocq {
namespace {

struct Parameters {
  DType type;
  const Tensor* scale;
  /// Null if it is left out.
  const Tensor* zero_point;
};

/// The constant parameters of a QuantizeLinear or DequantizeLinear between float32 and 8 bits, without
/// blocks.
std::optional<Parameters> constant_parameters(const GraphView& graph, const Node& node) {
  const bool quantizes = node.op->is("QuantizeLinear");
  if (!quantizes && !node.op->is("DequantizeLinear")) return std::nullopt;
  const DType real = graph.type_of(quantizes ? node.inputs[0] : node.outputs[0]);
  const DType stored = graph.type_of(quantizes ? node.outputs[0] : node.inputs[0]);
  if (real != DType::Float32 || !is_8bit(stored) || integer_attribute(node, "block_size", 0) != 0)
    return std::nullopt;
  const std::int64_t precision = integer_attribute(node, "precision", 0);
  if (precision != 0 && dtype_from_onnx(precision) != DType::Float32) return std::nullopt;

  const Tensor* scale = graph.constant(node.input(1));
  const Tensor* zero_point = graph.constant(node.input(2));
  if (!scale || scale->type() != DType::Float32) return std::nullopt;
  if (node.input(2) != kNoValue && (!zero_point || zero_point->type() != stored)) return std::nullopt;
  return Parameters{stored, scale, zero_point};
}

/// The reciprocal must be finite, since kernels multiply by it, and so must every dequantized value.
bool is_usable_scale(float step) { return step > 0 && std::isnormal(step) && std::isfinite(step * 256); }

}  // namespace

bool is_per_tensor(const GraphView& graph, const Node& node) {
  const auto is_single = [&](ValueId value) {
    return graph.facts(value).size == 1 && graph.facts(value).min_rank <= 1;
  };
  return integer_attribute(node, "block_size", 0) == 0 && is_single(node.input(1)) &&
         (node.input(2) == kNoValue || is_single(node.input(2)));
}

std::optional<Quantization> quantization_of(const GraphView& graph, const Node& node) {
  const std::optional<Parameters> given = constant_parameters(graph, node);
  if (!given || !is_per_tensor(graph, node)) return std::nullopt;
  const float step = *given->scale->data<float>();
  if (!is_usable_scale(step)) return std::nullopt;
  return Quantization{given->type, step,
                      given->zero_point ? static_cast<std::int32_t>(integer_at(*given->zero_point)) : 0};
}

std::optional<ChannelQuantization> channel_quantization_of(const GraphView& graph, const Node& node) {
  const std::optional<Parameters> given = constant_parameters(graph, node);
  if (!given || given->scale->rank() != 1 || given->scale->size() < 2 ||
      (given->zero_point && given->zero_point->shape() != given->scale->shape()) ||
      !std::ranges::all_of(given->scale->elements<float>(), is_usable_scale)) {
    return std::nullopt;
  }
  const ShapeFacts data = graph.facts(node.inputs[0]);
  const std::int64_t axis = integer_attribute(node, "axis", 1);
  if (axis >= data.min_rank || axis < -data.min_rank || (axis >= 0 && !data.exact)) return std::nullopt;
  Shape shape(axis < 0 ? -axis : data.min_rank - axis, 1);
  shape[0] = given->scale->size();
  const Tensor zero_points =
      given->zero_point ? cast(*given->zero_point, DType::Float32) : Tensor::zeros(DType::Float32, shape);
  const auto [least, greatest] = std::ranges::minmax(zero_points.elements<float>());
  return ChannelQuantization{
      given->type, given->scale->reshaped(shape), zero_points.reshaped(shape),
      least == greatest ? std::optional(static_cast<std::int32_t>(least)) : std::nullopt};
}

Stored stored_form(const GraphView& graph, ValueId value) {
  const Node* dequantize = graph.producer(value, "DequantizeLinear");
  const auto quantization = dequantize ? quantization_of(graph, *dequantize) : std::nullopt;
  return {quantization ? dequantize->inputs[0] : value, quantization};
}

}  // namespace blocq

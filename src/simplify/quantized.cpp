#include "simplify/quantized.h"

#include <cmath>

#include "base/dtype.h"

namespace blocq {

bool is_per_tensor(const GraphView& graph, const Node& node) {
  const auto is_single = [&](ValueId value) {
    return graph.facts(value).size == 1 && graph.facts(value).min_rank <= 1;
  };
  return integer_attribute(node, "block_size", 0) == 0 && is_single(node.input(1)) &&
         (node.input(2) == kNoValue || is_single(node.input(2)));
}

std::optional<Quantization> quantization_of(const GraphView& graph, const Node& node) {
  const bool quantizes = node.op->is("QuantizeLinear");
  if (!quantizes && !node.op->is("DequantizeLinear")) return std::nullopt;
  const DType real = graph.type_of(quantizes ? node.inputs[0] : node.outputs[0]);
  const DType stored = graph.type_of(quantizes ? node.outputs[0] : node.inputs[0]);
  if (real != DType::Float32 || !is_8bit(stored) || !is_per_tensor(graph, node)) return std::nullopt;
  const std::int64_t precision = integer_attribute(node, "precision", 0);
  if (precision != 0 && dtype_from_onnx(precision) != DType::Float32) return std::nullopt;

  const Tensor* scale = graph.constant(node.input(1));
  const Tensor* zero_point = graph.constant(node.input(2));
  if (!scale || scale->type() != DType::Float32) return std::nullopt;
  if (node.input(2) != kNoValue && (!zero_point || zero_point->type() != stored)) return std::nullopt;
  const float step = *scale->data<float>();
  // Kernels multiply by the reciprocal, and no stored value may stand for an infinity.
  if (step < 0 || !std::isnormal(step) || !std::isfinite(step * 256)) return std::nullopt;
  return Quantization{stored, step, zero_point ? static_cast<std::int32_t>(integer_at(*zero_point)) : 0};
}

Stored stored_form(const GraphView& graph, ValueId value) {
  const Node* dequantize = graph.producer(value, "DequantizeLinear");
  const auto quantization = dequantize ? quantization_of(graph, *dequantize) : std::nullopt;
  return {quantization ? dequantize->inputs[0] : value, quantization};
}

}  // namespace blocq

#include "simplify/support/constants.h"

#include <cstring>

#include "base/dtype.h"
#include "base/memory_budget.h"

namespace blocq {

std::optional<std::vector<Tensor>> try_evaluate(const Op& op, const std::vector<Tensor>& inputs) {
  try {
    return op.evaluate(inputs);
  } catch (const OverMemoryLimit&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<std::vector<Tensor>> constant_inputs(const GraphView& graph, const Node& node) {
  std::vector<Tensor> tensors;
  for (const ValueId input : node.inputs) {
    if (input != kNoValue && !graph.constant(input)) return std::nullopt;
    tensors.push_back(input == kNoValue ? Tensor() : *graph.constant(input));
  }
  return tensors;
}

std::optional<std::vector<Tensor>> weight_inputs(const GraphView& graph, const Node& node,
                                                 bool (*is_weight)(std::size_t)) {
  Node parts{node.op, node.inputs};
  for (std::size_t i = 0; i < parts.inputs.size(); ++i) {
    if (!is_weight(i)) parts.inputs[i] = kNoValue;
  }
  return constant_inputs(graph, parts);
}

ValueId stored_constant(const GraphView& graph, ValueId value) {
  if (graph.constant(value)) return value;
  const Node* dequantize = graph.producer(value, "DequantizeLinear");
  return dequantize && constant_inputs(graph, *dequantize) ? dequantize->inputs[0] : kNoValue;
}

Tensor float_constant(const GraphView& graph, ValueId value) {
  if (graph.type_of(value) != DType::Float32) return {};
  if (const Tensor* tensor = graph.constant(value)) return *tensor;
  const Node* dequantize = graph.producer(value, "DequantizeLinear");
  const auto inputs = dequantize ? constant_inputs(graph, *dequantize) : std::nullopt;
  const auto results = inputs ? try_evaluate(*dequantize->op, *inputs) : std::nullopt;
  return results ? results->front() : Tensor();
}

std::optional<float> float_scalar(const GraphView& graph, ValueId value, std::int64_t max_rank) {
  const Tensor* stored = graph.constant(stored_constant(graph, value));
  if (!stored || stored->size() != 1 || stored->rank() > max_rank) return std::nullopt;
  const Tensor tensor = float_constant(graph, value);
  if (!tensor.defined()) return std::nullopt;
  return *tensor.data<float>();
}

Floats spread(const Tensor* tensor, std::int64_t count, float otherwise) {
  Floats elements(count, otherwise);
  if (!tensor || !tensor->defined()) return elements;
  for (std::int64_t i = 0; i < count; ++i) elements[i] = tensor->data<float>()[tensor->size() == 1 ? 0 : i];
  return elements;
}

Tensor make_vector(const Floats& elements) { return make_tensor({std::ssize(elements)}, elements); }

bool lies_along(const Shape& shape, std::int64_t from_end) {
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != 1 && axis != std::ssize(shape) - 1 - from_end) return false;
  }
  return true;
}

bool same_elements(const Tensor& a, const Tensor& b) {
  return a.type() == b.type() && a.size() == b.size() &&
         (a.size() == 0 || std::memcmp(a.data(), b.data(), a.byte_size()) == 0);
}

}  // namespace blocq

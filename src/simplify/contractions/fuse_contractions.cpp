// Reads each spelling of conv, Gemm and MatMul into one form.
#include "base/dtype.h"
#include "simplify/contractions/contraction_builder.h"
#include "simplify/rules.h"

namespace blocq {
namespace {

using Kind = ContractionForm::Kind;
using Sum = ContractionForm::Sum;

std::optional<ContractionForm> float_form(const Node& node) {
  if (!is_any(*node.op, {"Conv", "ConvTranspose", "Gemm", "MatMul"})) return std::nullopt;
  ContractionForm form;
  form.kind = node.op->is("Conv")            ? Kind::Conv
              : node.op->is("ConvTranspose") ? Kind::ConvTranspose
              : node.op->is("Gemm")          ? Kind::Gemm
                                             : Kind::MatMul;
  form.data.value = node.inputs[0];
  form.weight.value = node.inputs[1];
  form.bias = node.input(2);
  return form;
}

std::optional<ContractionForm> integer_form(const Node& node) {
  const bool scaled = is_any(*node.op, {"QLinearConv", "QLinearMatMul"});
  if (!scaled && !is_any(*node.op, {"ConvInteger", "MatMulInteger"})) return std::nullopt;
  ContractionForm form;
  form.kind = is_any(*node.op, {"QLinearConv", "ConvInteger"}) ? Kind::Conv : Kind::MatMul;
  form.sum = scaled ? Sum::ScaledInteger : Sum::Integer;
  const std::int64_t channel_axis = form.kind == Kind::Conv ? 0 : -1;
  if (scaled) {
    form.data = {node.input(0), node.input(1), node.input(2)};
    form.weight = {node.input(3), node.input(4), node.input(5), channel_axis};
    form.output = {kNoValue, node.input(6), node.input(7)};
    form.bias = node.input(8);
  } else {
    form.data = {node.input(0), kNoValue, node.input(2)};
    form.weight = {node.input(1), kNoValue, node.input(3), channel_axis};
  }
  return form;
}

Factor factor_of(const Node& dequantize) {
  return {dequantize.input(0), dequantize.input(1), dequantize.input(2),
          integer_attribute(dequantize, "axis", 1)};
}

Outcome fuse_dequantized(const GraphView& graph, const Node& node, ContractionForm form) {
  const Node* data = graph.producer(form.data.value, "DequantizeLinear");
  const Node* weight = graph.producer(form.weight.value, "DequantizeLinear");
  if (!data && !weight) return {};
  if (!data) return declined("its data is not quantized");
  if (!weight) return declined("its second operand is not quantized");
  form.data = factor_of(*data);
  form.weight = factor_of(*weight);
  const DType data_type = graph.type_of(form.data.value);
  const DType weight_type = graph.type_of(form.weight.value);
  if (!is_8bit(data_type)) return declined("its data is ", data_type);
  if (!is_8bit(weight_type) && weight_type != DType::Int4 && weight_type != DType::UInt4)
    return declined("its weight is ", weight_type);
  if (integer_attribute(*data, "block_size", 0) != 0 || integer_attribute(*weight, "block_size", 0) != 0)
    return declined("it is quantized in blocks");
  return build_contraction(graph, node, form);
}

}  // namespace

Outcome fuse_quantized_contraction(const GraphView& graph, const Node& node) {
  if (const auto form = integer_form(node)) return build_contraction(graph, node, *form);
  const auto form = float_form(node);
  if (!form || graph.type_of(node.outputs[0]) != DType::Float32) return {};
  Outcome outcome = fuse_dequantized(graph, node, *form);
  return outcome.reason.empty() ? std::move(outcome) : declined(kComputedInFloat, outcome.reason);
}

Outcome fuse_float_layer(const GraphView& graph, const Node& node) {
  const Tensor* weight = graph.constant(node.input(1));
  if (!weight || (node.op->is("MatMul") && weight->rank() != 2)) return {};
  return fuse_float_contraction(graph, node);
}

Outcome fuse_float_contraction(const GraphView& graph, const Node& node) {
  const auto form = float_form(node);
  if (!form) return {};
  const DType type = graph.type_of(node.outputs[0]);
  if (type != DType::Float32)
    return declined("it is ", type, ", and only layers of up to 32 bits are offloaded");
  return build_contraction(graph, node, *form);
}

}  // namespace blocq

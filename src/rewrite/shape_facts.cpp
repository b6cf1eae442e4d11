#include "rewrite/shape_facts.h"

#include <algorithm>

#include "base/dtype.h"
#include "base/limits.h"
#include "ops/fused/attention.h"
#include "ops/fused/contraction.h"
#include "ops/fused/layer_norm.h"
#include "ops/fused/pointwise.h"
#include "ops/fused/pool.h"
#include "ops/tensor/matrix_transpose.h"
#include "rewrite/graph_view.h"

namespace blocq {
namespace {

ShapeFacts of_rank(std::int64_t rank, std::int64_t size = -1) {
  return rank >= 0 && rank <= limits::kMaxRank ? ShapeFacts{rank, true, size} : ShapeFacts{};
}

ShapeFacts rank_only(ShapeFacts facts) { return {facts.min_rank, facts.exact}; }

ShapeFacts broadcast(ShapeFacts a, ShapeFacts b) {
  return {std::max(a.min_rank, b.min_rank), a.exact && b.exact, a.size == 1 && b.size == 1 ? 1 : -1};
}

ShapeFacts broadcast_with_inputs(const GraphView& graph, const Node& node, ShapeFacts facts,
                                 std::size_t first_input) {
  for (std::size_t i = first_input; i < node.inputs.size(); ++i)
    facts = broadcast(facts, graph.facts(node.inputs[i]));
  return facts;
}

ShapeFacts of_matmul(ShapeFacts a, ShapeFacts b) {
  return a.min_rank >= 2 && b.min_rank >= 2 ? rank_only(broadcast(a, b)) : ShapeFacts{};
}

ShapeFacts of_contraction(const GraphView& graph, const Node& node) {
  const ShapeFacts data = graph.facts(node.input(kData));
  const ShapeFacts weight = graph.facts(node.input(kWeight));
  ShapeFacts result = of_matmul(data, weight);
  if (node.as<FusedConv>()) result = rank_only(weight);
  if (node.as<FusedDense>()) result = {std::max<std::int64_t>(data.min_rank, 1), data.exact};
  return broadcast_with_inputs(graph, node, result, kFirstEpilogueOperand);
}

ShapeFacts of_concat(const GraphView& graph, const Node& node) {
  ShapeFacts result{0, false, 0};
  for (const ValueId input : node.inputs) {
    const ShapeFacts facts = graph.facts(input);
    result.min_rank = std::max(result.min_rank, facts.min_rank);
    result.exact |= facts.exact;
    const bool known = result.size >= 0 && facts.size >= 0 && facts.size <= limits::kMaxRank;
    result.size = known ? result.size + facts.size : -1;
  }
  return result;
}

ShapeFacts of_changed_rank(const GraphView& graph, const Node& node) {
  const Op& op = *node.op;
  const ShapeFacts data = graph.facts(node.input(0));
  const ShapeFacts second = graph.facts(node.input(1));
  if (op.is("Reshape")) return of_rank(second.size, data.size);
  if (!data.exact) return {};
  if (op.is("Gather") && second.exact)
    return of_rank(data.min_rank + second.min_rank - 1, data.min_rank == 1 ? second.size : -1);
  const bool reduces = op.spec().domain.empty() && op.spec().type.starts_with("Reduce");
  if (reduces && op.spec().attributes.get<std::int64_t>("keepdims", 1) != 0) return rank_only(data);
  if (!reduces && !is_any(op, {"Squeeze", "Unsqueeze"})) return {};
  const std::int64_t count = std::ssize(constant_axes(graph, node).value_or(Ints{}));
  if (count == 0) return {};
  return of_rank(data.min_rank + (op.is("Unsqueeze") ? count : -count), reduces ? -1 : data.size);
}

bool keeps_rank(const Op& op) {
  return is_any(op, {"AveragePool",
                     "BatchNormalization",
                     "DepthToSpace",
                     "Dropout",
                     "GlobalAveragePool",
                     "GlobalMaxPool",
                     "GroupNormalization",
                     "InstanceNormalization",
                     "LRN",
                     "LayerNormalization",
                     "LogSoftmax",
                     "MaxPool",
                     "Pad",
                     "Resize",
                     "RotaryEmbedding",
                     "Slice",
                     "Softmax",
                     "SpaceToDepth",
                     "Tile",
                     "Transpose",
                     "Upsample"});
}

}  // namespace

bool is_elementwise(const Op& op) {
  return is_any(op, {"Add",      "Mul",  "Relu",  "Sub",     "Div",       "Abs",         "Cast",
                     "Ceil",     "Celu", "Cos",   "Elu",     "Equal",     "Erf",         "Exp",
                     "Floor",    "Gelu", "Less",  "Greater", "HardSwish", "HardSigmoid", "LeakyRelu",
                     "Log",      "Max",  "Min",   "Mish",    "Neg",       "PRelu",       "Pow",
                     "Round",    "Selu", "Sign",  "Sigmoid", "Sin",       "Softplus",    "Reciprocal",
                     "Softsign", "Sqrt", "Swish", "Tanh",    "Where",     "Identity",    "ThresholdedRelu"});
}

std::optional<Ints> constant_axes(const GraphView& graph, const Node& node) {
  if (node.input(1) == kNoValue) return node.op->spec().attributes.get("axes", Ints{});
  const Tensor* axes = graph.constant(node.input(1));
  if (!axes || !is_integer(axes->type())) return std::nullopt;
  return integers_of(*axes);
}

ShapeFacts declared_facts(const Value& value) {
  if (value.constant.defined()) return of_rank(value.constant.rank(), value.constant.size());
  if (!value.shape) return {};
  const bool single = std::ranges::all_of(*value.shape, [](const Dim& dim) { return dim.size == 1; });
  return of_rank(std::ssize(*value.shape), single ? 1 : -1);
}

ShapeFacts infer_facts(const GraphView& graph, const Node& node, std::size_t output) {
  const Op& op = *node.op;
  const ShapeFacts data = graph.facts(node.input(0));
  if (op.is("DynamicQuantizeLinear")) return output == 0 ? data : of_rank(0, 1);
  if (op.is("Split")) return rank_only(data);
  if (node.as<Contraction>()) return of_contraction(graph, node);
  if (output > 0) return {};
  if (is_any(op, {"QuantizeLinear", "DequantizeLinear", "Clip"})) return data;
  if (is_elementwise(op) || node.as<FusedPointwise>()) return broadcast_with_inputs(graph, node, data, 1);
  if (node.as<FusedAttention>()) return of_rank(4);
  if (keeps_rank(op) || node.as<FusedPool>() || node.as<FusedLayerNorm>() || node.as<MatrixTranspose>()) {
    const Attributes& attributes = op.spec().attributes;
    if (op.is("Transpose") && attributes.has("perm"))
      return of_rank(std::ssize(*attributes.find<Ints>("perm")));
    return rank_only(data);
  }
  if (is_any(op, {"Conv", "ConvTranspose", "ConvInteger"})) return rank_only(graph.facts(node.input(1)));
  if (op.is("QLinearConv")) return rank_only(graph.facts(node.input(3)));
  if (is_any(op, {"MatMul", "MatMulInteger"})) return of_matmul(data, graph.facts(node.input(1)));
  if (is_any(op, {"Gemm", "Flatten"})) return of_rank(2);
  if (op.is("Shape")) return of_rank(1);
  if (op.is("Concat")) return of_concat(graph, node);
  return of_changed_rank(graph, node);
}

}  // namespace blocq

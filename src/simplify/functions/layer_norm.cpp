#include "ops/fused/layer_norm.h"

#include "rewrite/pattern.h"
#include "simplify/rules.h"
#include "simplify/support/constants.h"

namespace blocq {
namespace {

using namespace pattern;  // NOLINT(google-build-using-namespace)

enum Capture : std::uint8_t { kX, kMean, kVariance, kEpsilon, kScale };

Pattern make_pattern() {
  const Pattern x = any(kX);
  const Pattern centred = x - op("ReduceMean", {x}).as(kMean);
  const Pattern square = one_of({op("Pow", {centred, number(2)}), centred * centred});
  const Pattern deviation = op("Sqrt", {op("ReduceMean", {square}).as(kVariance) + scalar(kEpsilon)});
  return one_of({centred / deviation, centred * op("Reciprocal", {deviation})}) * any(kScale);
}

}  // namespace

Outcome recognize_layer_norm(const GraphView& graph, const Node& node) {
  if (!node.op->is("Mul")) return {};
  static const Pattern layer_norm = make_pattern();
  const auto matched = match(graph, layer_norm, node);
  if (!matched) return {};
  const Match& found = *matched;
  const Tensor* scale = graph.constant(found[kScale]);
  if (!scale || scale->rank() != 1 || scale->size() <= 1 || !is_private(graph, found)) return {};
  if (!averages_last_axis(graph, found[kMean]) || !averages_last_axis(graph, found[kVariance])) return {};
  if (found.scalar_rank > std::max<std::int64_t>(graph.facts(found[kX]).min_rank, 1)) return {};
  const float epsilon = *graph.constant(found[kEpsilon])->data<float>();
  return substitute(graph, node, node, std::make_shared<FusedLayerNorm>(epsilon), {found[kX], found[kScale]});
}

Outcome read_shape_before_norm(const GraphView& graph, const Node& node) {
  const Node* norm = node.op->is("Shape") ? graph.producer(node.inputs[0], "LayerNormalization") : nullptr;
  if (!norm || norm->outputs[0] != node.inputs[0]) return {};
  return substitute(graph, node, node, node.op, {norm->inputs[0]});
}

Outcome fold_layer_norm_bias(const GraphView& graph, const Node& node) {
  if (!node.op->is("Add")) return {};
  for (const std::size_t side : {0, 1}) {
    const Node* norm = graph.producer(node.inputs[side]);
    if (!norm || !(norm->as<FusedLayerNorm>() || norm->op->is("LayerNormalization"))) continue;
    if (norm->outputs.size() != 1 || graph.use_count(norm->outputs[0]) != 1) continue;
    const Tensor* scale = graph.constant(norm->inputs[1]);
    const Tensor* bias = graph.constant(node.inputs[1 - side]);
    if (norm->input(2) != kNoValue || !scale || !bias || bias->shape() != scale->shape()) continue;
    return substitute(graph, node, node, norm->op, {norm->inputs[0], norm->inputs[1], node.inputs[1 - side]});
  }
  return {};
}

}  // namespace blocq

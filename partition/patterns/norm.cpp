#include "ops/fused/norm.h"

#include <algorithm>

#include "ops/fused/layer_norm.h"
#include "partition/patterns/patterns.h"
#include "rewrite/pattern.h"
#include "simplify/support/constants.h"
#include "simplify/support/quantized.h"

namespace blocq {
namespace {

using namespace pattern;  // NOLINT(google-build-using-namespace)

enum Capture : std::uint8_t { kX, kMean, kMeanSquare, kEpsilon };

Pattern make_rms_pattern() {
  const Pattern x = any(kX);
  const Pattern square = one_of({op("Pow", {x, number(2)}), x * x});
  const Pattern root = op("Sqrt", {op("ReduceMean", {square}).as(kMeanSquare) + scalar(kEpsilon)});
  return one_of({x / root, x * one_of({op("Reciprocal", {root}), number(1) / root})});
}

/// If `data` is x - mean(x) and only the matched norm reads it, returns x. The norm is then a layer norm.
/// Unlike simplify's rule, this one needs no constant scale: an adaptive instance norm computes its scale in
/// each call.
ValueId before_centring(const GraphView& graph, ValueId data, const Match& norm) {
  static const Pattern centred = any(kX) - op("ReduceMean", {any(kX)}).as(kMean);
  const Node* producer = graph.producer(data);
  const auto found = producer ? match(graph, centred, *producer) : std::nullopt;
  if (!found || !is_private(graph, *found) || !averages_last_axis(graph, (*found)[kMean])) return kNoValue;
  std::int64_t uses = 0;
  for (const Node* reader : norm.nodes) uses += std::ranges::count(reader->inputs, data);
  return uses == graph.use_count(data) ? (*found)[kX] : kNoValue;
}

Outcome fuse_rms_norm(const GraphView& graph, const Node& node) {
  static const Pattern rms_norm = make_rms_pattern();
  const auto found = match(graph, rms_norm, node);
  if (!found || !is_private(graph, *found) || !averages_last_axis(graph, (*found)[kMeanSquare])) return {};
  const ValueId data = (*found)[kX];
  if (found->scalar_rank > std::max<std::int64_t>(graph.facts(data).min_rank, 1)) return {};
  const ValueId uncentred = before_centring(graph, data, *found);
  const NormParams params{uncentred == kNoValue ? NormParams::Kind::Rms : NormParams::Kind::Layer,
                          *graph.constant((*found)[kEpsilon])->data<float>()};
  return substitute(graph, node, node, std::make_shared<FusedNorm>(params),
                    {uncentred == kNoValue ? data : uncentred});
}

Outcome fuse_norm_operator(const GraphView& graph, const Node& node, NormParams::Kind kind) {
  const bool spelled_out = node.as<FusedLayerNorm>() != nullptr;
  for (std::size_t i = 1; i < node.outputs.size(); ++i) {
    if (graph.use_count(node.outputs[i]) > 0) return {};
  }
  if (!graph.facts(node.inputs[0]).is_last_axis(integer_attribute(node, "axis", -1))) return {};

  NormParams params{kind, float_attribute(node, "epsilon", 1e-5F)};
  Patch patch(graph);
  std::vector<ValueId> inputs = {node.inputs[0]};
  for (const std::size_t index : {1, 2}) {
    const ValueId parameter = node.input(index);
    if (parameter == kNoValue) continue;
    const Tensor constant = graph.constant(parameter) ? Tensor() : float_constant(graph, parameter);
    inputs.push_back(constant.defined() ? patch.constant(graph.name_of(parameter), constant) : parameter);
    params.epilogue.steps.emplace_back(
        Combine{.kind = index == 1 ? Combine::Kind::Mul : Combine::Kind::Add, .keeps_shape = !spelled_out});
  }
  patch.replace(node.outputs[0],
                patch.add(node, std::make_shared<FusedNorm>(std::move(params)), std::move(inputs)));
  return patch;
}

}  // namespace

Outcome fuse_norm(const GraphView& graph, const Node& node) {
  if (graph.type_of(node.outputs[0]) != DType::Float32) return {};
  if (node.as<FusedLayerNorm>() || node.op->is("LayerNormalization"))
    return fuse_norm_operator(graph, node, NormParams::Kind::Layer);
  if (is_any(*node.op, {"RMSNormalization", "SimplifiedLayerNormalization"}) &&
      graph.type_of(node.inputs[0]) == DType::Float32)
    return fuse_norm_operator(graph, node, NormParams::Kind::Rms);
  return is_any(*node.op, {"Mul", "Div"}) ? fuse_rms_norm(graph, node) : Outcome();
}

Outcome take_work_before_norm(const GraphView& graph, const Node& node) {
  const auto* norm = node.as<FusedNorm>();
  if (!norm) return {};
  NormParams params = norm->params();
  const Stored stored = stored_form(graph, node.inputs[0]);
  std::vector<ValueId> inputs = {stored.value};
  params.before = {stored.quantization, {}};

  const Node* producer = graph.producer(stored.value);
  const auto* pointwise = producer ? producer->as<FusedPointwise>() : nullptr;
  if (pointwise && graph.use_count(node.inputs[0]) == 1 && graph.use_count(stored.value) == 1 &&
      pointwise->params().epilogue.output == stored.quantization && !pointwise->params().epilogue.table) {
    inputs = producer->inputs;
    params.before = pointwise->params();
    params.before.epilogue.output.reset();
    if (stored.quantization) params.before.epilogue.steps.emplace_back(RoundTrip{*stored.quantization});
  }
  if (inputs.size() == 1 && inputs[0] == node.inputs[0]) return {};
  inputs.insert(inputs.end(), node.inputs.begin() + 1, node.inputs.end());
  return substitute(graph, node, node, std::make_shared<FusedNorm>(std::move(params)), std::move(inputs));
}

}  // namespace blocq

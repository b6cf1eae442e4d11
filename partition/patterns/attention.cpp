#include "ops/fused/attention.h"

#include <cmath>

#include "partition/patterns/patterns.h"
#include "rewrite/pattern.h"
#include "simplify/permutation.h"

namespace blocq {
namespace {

using namespace pattern;  // NOLINT(google-build-using-namespace)

enum Capture : std::uint8_t { kQuery, kKey, kValue, kMask, kSoftmax, kQueryFactor, kKeyFactor, kScoreFactor };

Pattern maybe_scaled(const Pattern& value, Capture factor) {
  return one_of({value, value * scalar(factor), value / scalar(factor)});
}

Pattern make_pattern() {
  // These captures are of the transposed tensors.
  const auto heads = [](Capture capture) { return op("Transpose", {}).as(capture); };
  const Pattern scores = maybe_scaled(
      op("MatMul", {maybe_scaled(heads(kQuery), kQueryFactor), maybe_scaled(heads(kKey), kKeyFactor)}),
      kScoreFactor);
  const Pattern weights = op("Softmax", {one_of({scores, scores + any(kMask)})}).as(kSoftmax);
  return op("Transpose", {op("MatMul", {weights, heads(kValue)})});
}

/// The product of the factors and divisors. In a match, only those are Mul and Div nodes.
float total_scale(const GraphView& graph, const Match& found) {
  double scale = 1;
  for (const Node* node : found.nodes) {
    if (!is_any(*node->op, {"Mul", "Div"})) continue;
    const Tensor* second = graph.constant(node->inputs[1]);
    const double factor = *(second ? second : graph.constant(node->inputs[0]))->data<float>();
    scale *= node->op->is("Div") ? 1 / factor : factor;
  }
  return static_cast<float>(scale);
}

}  // namespace

Outcome fuse_attention(const GraphView& graph, const Node& node) {
  if (!node.op->is("Transpose") || graph.type_of(node.outputs[0]) != DType::Float32) return {};
  static const Pattern attention = make_pattern();
  const auto matched = match(graph, attention, node);
  if (!matched) return {};
  Match found = *matched;

  const Ints heads_first = {0, 2, 1, 3};
  const Node& query = *graph.producer(found[kQuery]);
  const Node& key = *graph.producer(found[kKey]);
  const Node& value = *graph.producer(found[kValue]);
  if (permutation_of(graph, node) != heads_first || permutation_of(graph, query) != heads_first ||
      permutation_of(graph, value) != heads_first || permutation_of(graph, key) != Ints{0, 2, 3, 1}) {
    return {};
  }
  const Node& softmax = *graph.producer(found[kSoftmax]);
  const std::int64_t axis = integer_attribute(softmax, "axis", softmax.op->spec().opset < 13 ? 1 : -1);
  const float scale = total_scale(graph, found);
  if ((axis != -1 && axis != 3) || found.scalar_rank > 4 || !std::isnormal(scale)) return {};
  // A Transpose that others read, as a key cache does, simply stays.
  std::erase_if(found.nodes,
                [&](const Node* inner) { return inner == &query || inner == &key || inner == &value; });
  if (!is_private(graph, found)) return {};

  return substitute(graph, node, *graph.producer(node.inputs[0]),
                    std::make_shared<FusedAttention>(AttentionParams{scale}),
                    {query.inputs[0], key.inputs[0], value.inputs[0], found[kMask]});
}

}  // namespace blocq

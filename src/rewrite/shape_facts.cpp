#include "rewrite/shape_facts.h"

#include <algorithm>

#include "base/dtype.h"
#include "ops/fused/attention.h"
#include "ops/fused/contraction.h"
#include "ops/fused/layer_norm.h"
#include "ops/fused/pointwise.h"
#include "ops/fused/pool.h"
#include "rewrite/graph_view.h"

namespace blocq {
namespace {

class NodeInputs final : public InputFacts {
 public:
  NodeInputs(const GraphView& graph, const Node& node) : graph_(graph), node_(node) {}

  std::size_t size() const override { return node_.inputs.size(); }
  bool has(std::size_t index) const override { return node_.input(index) != kNoValue; }
  ShapeFacts operator[](std::size_t index) const override { return graph_.facts(node_.input(index)); }
  const Tensor* constant(std::size_t index) const override { return graph_.constant(node_.input(index)); }

 private:
  const GraphView& graph_;
  const Node& node_;
};

ShapeFacts of_contraction(const Node& node, const InputFacts& inputs) {
  const ShapeFacts data = inputs[kData];
  ShapeFacts result = ShapeFacts::of_matmul(data, inputs[kWeight]);
  if (node.as<FusedConv>()) result = inputs[kWeight].rank_only();
  if (node.as<FusedDense>()) result = {std::max<std::int64_t>(data.min_rank, 1), data.exact};
  return inputs.broadcast_from(kFirstEpilogueOperand, result);
}

}  // namespace

std::optional<Ints> constant_axes(const GraphView& graph, const Node& node) {
  if (node.input(1) == kNoValue) return node.op->spec().attributes.get("axes", Ints{});
  const Tensor* axes = graph.constant(node.input(1));
  if (!axes || !is_integer(axes->type())) return std::nullopt;
  return integers_of(*axes);
}

ShapeFacts declared_facts(const Value& value) {
  if (value.constant.defined()) return ShapeFacts::of_rank(value.constant.rank(), value.constant.size());
  if (!value.shape) return {};
  const bool single = std::ranges::all_of(*value.shape, [](const Dim& dim) { return dim.size == 1; });
  return ShapeFacts::of_rank(std::ssize(*value.shape), single ? 1 : -1);
}

ShapeFacts infer_facts(const GraphView& graph, const Node& node, std::size_t output) {
  const NodeInputs inputs(graph, node);
  if (node.as<Contraction>()) return of_contraction(node, inputs);
  if (node.as<FusedPointwise>()) return inputs.broadcast_from(1, inputs[0]);
  if (node.as<FusedAttention>()) return ShapeFacts::of_rank(4);
  if (node.as<FusedPool>() || node.as<FusedLayerNorm>()) return inputs[0].rank_only();
  return node.op->result_facts(inputs, output);
}

}  // namespace blocq

#include "rewrite/shape_facts.h"

#include <algorithm>

#include "base/dtype.h"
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
  return node.op->result_facts(NodeInputs(graph, node), output);
}

bool averages_last_axis(const GraphView& graph, ValueId mean) {
  const Node& node = *graph.producer(mean);
  const Ints axes = constant_axes(graph, node).value_or(Ints{});
  return axes.size() == 1 && graph.facts(node.inputs[0]).is_last_axis(axes[0]) &&
         integer_attribute(node, "keepdims", 1) != 0;
}

}  // namespace blocq

#include <algorithm>
#include <map>
#include <utility>

#include "ir/bodies.h"
#include "ops/control/captures.h"
#include "simplify/rules.h"

namespace blocq {
namespace {

std::optional<std::vector<Dim>> shape_of(ShapeFacts facts) {
  if (!facts.exact) return std::nullopt;
  return std::vector<Dim>(facts.min_rank, {facts.size == 1 ? 1 : -1, {}});
}

class Specializer {
 public:
  Specializer(const GraphView& graph, const Node& node)
      : graph_(graph),
        node_(node),
        old_captures_(std::span(node.inputs).last(integer_attribute(node, kCapturesAttribute, 0))) {}

  Patch run() {
    for (const ValueId value : old_captures_) {
      if (const Node* producer = producer_to_move(value)) {
        for (const ValueId input : producer->inputs) capture(input);
      } else {
        capture(value);
      }
    }
    OpSpec spec = node_.op->spec();
    for (const NamedBody& body : bodies_of(*node_.op))
      spec.attributes.set(std::string(body.name), std::make_shared<const Graph>(specialized(*body.graph)));
    spec.attributes.set(std::string(kCapturesAttribute), std::ssize(captures_));
    std::vector<ValueId> inputs(node_.inputs.begin(), node_.inputs.end() - std::ssize(old_captures_));
    inputs.insert(inputs.end(), captures_.begin(), captures_.end());

    Patch patch(graph_);
    ValueId result = patch.add(node_, make_op(std::move(spec)), std::move(inputs));
    for (const ValueId output : node_.outputs) patch.replace(output, result++);
    return patch;
  }

 private:
  /// The node to copy into the bodies, or null. A layer is recognized as quantized only beside its
  /// DequantizeLinear. A DynamicQuantizeLinear that only an If reads moves too, so that it does not run for a
  /// branch that is not taken.
  const Node* producer_to_move(ValueId value) const {
    if (const Node* dequantize = graph_.producer(value, "DequantizeLinear")) return dequantize;
    const Node* quantize = graph_.producer(value, "DynamicQuantizeLinear");
    const auto only_captured = [&](ValueId output) {
      return graph_.use_count(output) == std::ranges::count(old_captures_, output);
    };
    return quantize && node_.op->is("If") && std::ranges::all_of(quantize->outputs, only_captured) ? quantize
                                                                                                   : nullptr;
  }

  void capture(ValueId value) {
    if (value != kNoValue && !graph_.constant(value) && places_.try_emplace(value, captures_.size()).second)
      captures_.push_back(value);
  }

  Graph specialized(Graph body) const {
    const std::size_t own = body.inputs.size() - old_captures_.size();
    const std::vector<ValueId> old_inputs(body.inputs.end() - std::ssize(old_captures_), body.inputs.end());
    body.inputs.resize(own);
    // What a body declares of its own inputs may be stale, but Loop gives its two scalars the declared rank.
    for (std::size_t i = node_.op->is("Loop") ? 2 : 0; i < own; ++i)
      body.values[body.inputs[i]].shape.reset();
    for (const ValueId value : captures_)
      body.add_input({graph_.name_of(value), graph_.type_of(value), shape_of(graph_.facts(value))});

    const std::vector<int> uses = count_uses(body);
    std::vector<Node> nodes = std::exchange(body.nodes, {});
    std::map<ValueId, ValueId> inner;
    for (const auto& [value, place] : places_) inner[value] = body.inputs[own + place];
    std::map<ValueId, ValueId> renamed;
    for (std::size_t i = 0; i < old_inputs.size(); ++i) {
      if (uses[old_inputs[i]] > 0) renamed[old_inputs[i]] = bring_in(old_captures_[i], body, inner);
    }
    const auto rename = [&](std::vector<ValueId>& ids) {
      for (ValueId& id : ids) id = renamed.contains(id) ? renamed[id] : id;
    };
    for (Node& node : nodes) rename(body.nodes.emplace_back(std::move(node)).inputs);
    rename(body.outputs);
    remove_unused(body);
    return body;
  }

  /// Returns the body's value for an outer one, copying in its constant or producer if needed. `inner` maps
  /// the outer values that the body has already.
  ValueId bring_in(ValueId value, Graph& body, std::map<ValueId, ValueId>& inner) const {
    if (value == kNoValue) return kNoValue;
    if (const auto known = inner.find(value); known != inner.end()) return known->second;
    if (const Tensor* constant = graph_.constant(value))
      return inner[value] = body.add_constant(graph_.name_of(value), *constant);
    const Node& producer = *graph_.producer(value);
    std::vector<ValueId> inputs;
    for (const ValueId input : producer.inputs) inputs.push_back(bring_in(input, body, inner));
    const Span span{producer.span.name, {static_cast<int>(body.sources.size())}};
    body.sources.push_back({span.name, producer.op->spec().type});
    const Node& copy = body.add_node(producer.op, std::move(inputs), span);
    for (std::size_t i = 0; i < copy.outputs.size(); ++i) inner[producer.outputs[i]] = copy.outputs[i];
    return inner[value];
  }

  const GraphView& graph_;
  const Node& node_;
  std::span<const ValueId> old_captures_;
  std::vector<ValueId> captures_;
  /// Each capture's index in captures_.
  std::map<ValueId, std::size_t> places_;
};

}  // namespace

Outcome specialize_bodies(const GraphView& graph, const Node& node) {
  return bodies_of(*node.op).empty() ? Outcome() : Specializer(graph, node).run();
}

}  // namespace blocq

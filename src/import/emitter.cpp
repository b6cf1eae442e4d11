#include "import/emitter.h"

#include <algorithm>

#include "ir/registry.h"

namespace blocq {

ValueIds Emitter::add(OpPtr op, ValueIds inputs) {
  ValueIds outputs;
  for (const DType type : checked_result_types(*op, graph_.types_of(inputs)))
    outputs.push_back(graph_.add_value({}, type));
  graph_.nodes.push_back({std::move(op), std::move(inputs), outputs, {}, kNoRegion, {}});
  return outputs;
}

ValueId Emitter::add(std::string_view type, ValueIds inputs, Attributes attributes) {
  while (!inputs.empty() && inputs.back() == kNoValue) inputs.pop_back();
  try {
    return add(make_op(type, std::move(attributes)), std::move(inputs))[0];
  } catch (const Error& error) {
    fail("in the ", type, " that it expands to: ", error.what());
  }
}

ValueId Emitter::number(float value, ValueId like) {
  const ValueId scalar = constant(make_scalar(value));
  const DType type = graph_.type_of(like);
  return type == DType::Float32 ? scalar : cast(scalar, type);
}

ValueId Emitter::cast(ValueId value, DType type) {
  return add("Cast", {value}, {{"to", static_cast<std::int64_t>(type)}});
}

ValueId Emitter::size_of_axis(ValueId value, std::int64_t axis) {
  Attributes bounds = {{"start", axis}};
  if (axis != -1) bounds.set("end", axis + 1);
  return add("Shape", {value}, std::move(bounds));
}

void Emitter::name(ValueId value, const std::string& name) {
  if (value >= static_cast<ValueId>(first_value_)) graph_.values[value].name = name;
}

void Emitter::finish(const Span& span, ValueId result) {
  const std::span<Node> nodes = std::span(graph_.nodes).subspan(first_node_);
  const Node* keeper = nodes.empty() ? nullptr : &nodes.back();
  for (const Node& node : nodes) {
    if (std::ranges::find(node.outputs, result) != node.outputs.end()) keeper = &node;
  }
  int parts = 0;
  for (Node& node : nodes) {
    node.span = &node == keeper ? span : span.part(parts++);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      std::string& name = graph_.values[node.outputs[i]].name;
      if (name.empty()) name = i == 0 ? node.span.name : str(node.span.name, ':', i);
    }
  }
  for (Value& value : std::span(graph_.values).subspan(first_value_)) {
    if (value.name.empty()) value.name = str(span.name, ":constant");
  }
}

}  // namespace blocq

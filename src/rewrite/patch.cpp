#include "rewrite/patch.h"

namespace blocq {

Patch::Patch(Patch&&) noexcept = default;
Patch& Patch::operator=(Patch&&) noexcept = default;
Patch::~Patch() = default;

ValueId Patch::add_value(std::string name, DType type) {
  values_.push_back({{std::move(name), type, std::nullopt}, {}});
  return graph_->value_count() + static_cast<ValueId>(values_.size()) - 1;
}

ValueId Patch::constant(std::string name, Tensor tensor) {
  const ValueId id = add_value(std::move(name), tensor.type());
  values_.back().constant = std::move(tensor);
  return id;
}

ValueId Patch::derive(ValueId source, std::string how, FunctionRef<Tensor()> make) {
  if (const ValueId known = graph_->derived(source, how); known != kNoValue) return known;
  const Node* dequantize = graph_->producer(source, "DequantizeLinear");
  const ValueId result = constant(graph_->name_of(dequantize ? dequantize->inputs[0] : source), make());
  derivations_.push_back({source, std::move(how), result});
  return result;
}

ValueId Patch::add(const Node& origin, OpPtr op, std::vector<ValueId> inputs) {
  while (!inputs.empty() && inputs.back() == kNoValue) inputs.pop_back();
  std::vector<DType> types;
  types.reserve(inputs.size());
  for (const ValueId input : inputs) types.push_back(type_of(input));
  Node node{std::move(op), std::move(inputs), {}, {}, kNoRegion, origin.reason};
  for (const DType type : checked_result_types(*node.op, types)) node.outputs.push_back(add_value("", type));
  nodes_.push_back({&origin, std::move(node)});
  return nodes_.back().node.outputs.front();
}

void Patch::replace(ValueId old_value, ValueId new_value) {
  if (type_of(old_value) != type_of(new_value))
    fail("a tensor of ", type_of(new_value), " cannot replace one of ", type_of(old_value));
  replacements_.emplace_back(old_value, new_value);
}

DType Patch::type_of(ValueId value) const {
  return value < graph_->value_count() ? graph_->type_of(value) : values_[value - graph_->value_count()].type;
}

const Tensor* Patch::tensor_of(ValueId value) const {
  if (value < graph_->value_count()) return graph_->constant(value);
  const Tensor& tensor = values_[value - graph_->value_count()].constant;
  return tensor.defined() ? &tensor : nullptr;
}

OpPtr make_cast(DType to) { return make_op("Cast", {{"to", static_cast<std::int64_t>(to)}}); }

Patch forward(const GraphView& graph, const Node& node, ValueId value) {
  Patch patch(graph);
  patch.replace(node.outputs[0], value);
  return patch;
}

Patch substitute(const GraphView& graph, const Node& node, const Node& origin, OpPtr op,
                 std::vector<ValueId> inputs) {
  Patch patch(graph);
  patch.replace(node.outputs[0], patch.add(origin, std::move(op), std::move(inputs)));
  return patch;
}

}  // namespace blocq

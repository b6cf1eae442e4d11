#include "import/nodes/container_nodes.h"

#include <array>

#include "ir/registry.h"
#include "ops/control/captures.h"
#include "ops/sequence/packing.h"
#include "ops/support/checks.h"

namespace blocq {
namespace {

Container sequence_of(DType type) { return {.item_type = type, .sequence = true}; }

Attributes item_type(DType type) {
  return {{std::string(kItemTypeAttribute), static_cast<std::int64_t>(type)}};
}

class ContainerNode {
 public:
  ContainerNode(Scope& scope, Emitter& emit, OpSpec spec, const ValueIds& inputs)
      : scope_(scope), emit_(emit), spec_(std::move(spec)), inputs_(inputs) {}

  ValueId read_sequence_node() {
    const std::string type = spec_.type;
    const bool starts_one =
        type == "SequenceEmpty" || type == "SequenceConstruct" || type == "SplitToSequence";
    for (std::size_t i = starts_one ? 0 : 1; i < inputs_.size(); ++i) {
      if (!input(i).is_tensor()) fail("input ", i, " must be a tensor, but is ", describe(input(i)));
    }
    if (type == "SequenceEmpty")
      return emit(sequence_of(dtype_attribute(spec_.attributes.get<std::int64_t>("dtype", 1), "dtype")));
    if (starts_one) return emit(sequence_of(type_of(0)));

    const Container sequence = input(0);
    if (!sequence.sequence || sequence.optional)
      fail("input 0 must be a sequence, but is ", describe(sequence));
    if (type == "SequenceInsert") require_type(type_of(1), sequence.item_type, "the tensor to insert");
    if (type == "SequenceInsert" || type == "SequenceErase") return emit(sequence);
    if (type != "SequenceLength")
      spec_.attributes.set(std::string(kItemTypeAttribute), static_cast<std::int64_t>(sequence.item_type));
    return emit({});
  }

  ValueId read_optional_node(const onnx::TypeProto* type) {
    OpReader(spec_).check_all_read();
    if (inputs_.size() > 1) fail("it has ", inputs_.size(), " inputs, but takes at most 1");
    if (spec_.type == "Optional") return inputs_.empty() ? empty_optional(type) : full_optional();
    const Container given = input(0);
    if (spec_.type == "OptionalHasElement") {
      if (!given.optional) return emit_.constant(make_scalar(!inputs_.empty()));
      return emit_.cast(emit_.add("SequenceLength", inputs_), DType::Bool);
    }
    if (inputs_.empty()) fail("input 0 is required but missing");
    if (!given.optional) return inputs_[0];
    const ValueId item = emit_.add("SequenceAt", {inputs_[0], emit_.integers({0})},
                                   item_type(given.sequence ? kPackedType : given.item_type));
    return given.sequence ? noted(item, sequence_of(given.item_type)) : item;
  }

 private:
  ValueId id_of(std::size_t index) const { return index < inputs_.size() ? inputs_[index] : kNoValue; }
  Container input(std::size_t index) const { return scope_.container(id_of(index)); }
  DType type_of(std::size_t index) const { return emit_.graph().type_of(id_of(index)); }

  ValueId noted(ValueId value, const Container& container) {
    scope_.set_container(value, container);
    return value;
  }
  ValueId emit(const Container& result) { return noted(emit_.add(make_op(spec_), inputs_)[0], result); }

  ValueId empty_optional(const onnx::TypeProto* type) {
    if (!type) fail("it needs an input or the attribute 'type'");
    const bool sequence = type->has_sequence_type();
    const onnx::TypeProto& item = sequence ? type->sequence_type().elem_type() : *type;
    return noted(emit_.add("SequenceEmpty", {}),
                 {dtype_attribute(item.tensor_type().elem_type(), "type"), sequence, true});
  }

  ValueId full_optional() {
    const Container given = input(0);
    if (given.optional) fail("its input is optional already");
    return noted(emit_.add("SequenceConstruct", inputs_),
                 {given.sequence ? given.item_type : type_of(0), given.sequence, true});
  }

  Scope& scope_;
  Emitter& emit_;
  OpSpec spec_;
  const ValueIds& inputs_;
};

/// Turns a function of items into a Loop's body, which carries a sequence for each of its results.
void make_loop_body(Graph& body, const std::vector<bool>& takes_item) {
  const auto new_input = [&](std::string name, DType type) {
    return body.add_input({std::move(name), type, std::nullopt});
  };
  const ValueIds arguments = std::exchange(body.inputs, {});
  const ValueIds results = std::exchange(body.outputs, {});
  const std::vector<Node> nodes = std::exchange(body.nodes, {});
  const std::vector<ValueInfo> declared = std::exchange(body.declared_outputs, {});
  const ValueId position = new_input("position", DType::Int64);
  body.add_output(new_input("condition", DType::Bool));
  ValueIds collected;
  for (const ValueInfo& result : declared)
    collected.push_back(new_input(str(result.name, ":before"), kPackedType));

  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!takes_item[i]) {
      body.inputs.push_back(arguments[i]);
      continue;
    }
    const std::string name = body.values[arguments[i]].name;
    const ValueId sequence = new_input(str(name, ":sequence"), kPackedType);
    body.add_node(make_op("SequenceAt", item_type(body.type_of(arguments[i]))), {sequence, position},
                  {name, {}})
        .outputs = {arguments[i]};
  }
  body.nodes.insert(body.nodes.end(), nodes.begin(), nodes.end());
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Span span{str(declared[i].name, ":after"), {}};
    body.add_output(body.add_node(make_op("SequenceInsert"), {collected[i], results[i]}, span).outputs[0]);
  }
}

}  // namespace

std::span<const std::string_view> container_operators() {
  static constexpr auto kTypes = std::to_array<std::string_view>(
      {"ConcatFromSequence", "Optional", "OptionalGetElement", "OptionalHasElement", "SequenceAt",
       "SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert", "SequenceLength",
       "SplitToSequence"});
  return kTypes;
}

ValueId read_container_node(Scope& scope, Emitter& emit, OpSpec spec, const ValueIds& inputs,
                            const onnx::TypeProto* type) {
  const bool optional = spec.type.starts_with("Optional");
  ContainerNode node(scope, emit, std::move(spec), inputs);
  return optional ? node.read_optional_node(type) : node.read_sequence_node();
}

ValueIds emit_sequence_map(Scope& scope, Emitter& emit, Graph body, const ValueIds& inputs,
                           std::size_t own_inputs) {
  const std::vector<DType> types = body.types_of(body.outputs);
  std::vector<bool> takes_item(inputs.size());
  for (std::size_t i = 0; i < own_inputs; ++i) takes_item[i] = scope.container(inputs[i]).sequence;
  make_loop_body(body, takes_item);

  ValueIds loop_inputs = {emit.add("SequenceLength", {inputs[0]}), kNoValue};
  loop_inputs.insert(loop_inputs.end(), types.size(), emit.add("SequenceEmpty", {}));
  loop_inputs.insert(loop_inputs.end(), inputs.begin(), inputs.end());
  const Attributes attributes = {{"body", std::make_shared<const Graph>(std::move(body))},
                                 {std::string(kCapturesAttribute), std::ssize(inputs)}};
  ValueIds outputs = emit.add(make_op("Loop", attributes, types.size()), loop_inputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) scope.set_container(outputs[i], sequence_of(types[i]));
  return outputs;
}

}  // namespace blocq

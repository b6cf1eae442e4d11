#include "import/nodes/legacy.h"

#include <algorithm>
#include <array>

namespace blocq {
namespace {

constexpr int kFirstModernOpset = 7;

// Appends axes of size 1 to `operand`, so that its first axis meets axis `axis` of `data`.
ValueId align(Emitter& emit, ValueId data, ValueId operand, std::int64_t axis) {
  const ValueId from_axis = axis < 0 ? emit.add("Neg", {emit.integers({axis})})
                                     : emit.add("Sub", {emit.rank(data), emit.integers({axis})});
  const ValueId missing =
      emit.add("Max", {emit.add("Sub", {from_axis, emit.rank(operand)}), emit.integers({0})});
  const ValueId ones = emit.add("Expand", {emit.integers({1}), missing});
  const ValueId shape = emit.add("Concat", {emit.add("Shape", {operand}), ones}, {{"axis", std::int64_t{0}}});
  return emit.add("Reshape", {operand, shape});
}

// Before opset 17, LayerNormalization was ONNX Runtime's own operator, and ignored the extra attributes that
// ONNX Runtime's optimizer leaves on it.
void drop_stray_attributes(OpSpec& spec) {
  const Attributes old = std::exchange(spec.attributes, {});
  for (const auto& [name, value] : old.entries()) {
    if (name == "axis" || name == "epsilon" || name == "stash_type") spec.attributes.set(name, value);
  }
}

}  // namespace

void upgrade_legacy_node(Emitter& emit, OpSpec& spec, ValueIds& inputs) {
  if ((spec.type == "LayerNormalization" && spec.opset < 17) || spec.type == "SimplifiedLayerNormalization")
    drop_stray_attributes(spec);
  if (!spec.domain.empty() || spec.opset >= kFirstModernOpset) return;
  constexpr std::array<std::string_view, 11> kBroadcasting = {"Add", "Sub", "Mul",   "Div",     "Pow", "And",
                                                              "Or",  "Xor", "Equal", "Greater", "Less"};
  const bool broadcasts = std::ranges::find(kBroadcasting, spec.type) != kBroadcasting.end();
  const Attributes old = std::exchange(spec.attributes, {});
  const Ints* shape = spec.type == "Reshape" && spec.opset < 5 ? old.find<Ints>("shape") : nullptr;
  if (shape) inputs.push_back(emit.integers(*shape));
  for (const auto& [name, value] : old.entries()) {
    const bool dropped = name == "consumed_inputs" || name == "is_test" || name == "output_sequence" ||
                         name == "broadcast" || (broadcasts && name == "axis") || (shape && name == "shape");
    if (!dropped) spec.attributes.set(name, value);
  }
  spec.opset = kFirstModernOpset;
  if (inputs.size() != 2) return;
  if (spec.type == "PRelu") inputs[1] = align(emit, inputs[0], inputs[1], 1);
  if (broadcasts && old.get<std::int64_t>("broadcast", 0) != 0 && old.has("axis"))
    inputs[1] = align(emit, inputs[0], inputs[1], old.get<std::int64_t>("axis", 0));
}

}  // namespace blocq

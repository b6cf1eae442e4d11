#include "import/compositions/call.h"

#include <algorithm>

namespace blocq {

ValueId CompositionCall::input(std::size_t index) const {
  if (optional(index) == kNoValue) fail("input ", index, " is required but missing");
  return inputs[index];
}

Attributes CompositionCall::forwarded(std::initializer_list<std::string_view> own) {
  Attributes attributes;
  for (const auto& [name, value] : spec.attributes.entries()) {
    if (std::ranges::find(own, name) != own.end()) continue;
    attributes.set(name, value);
    reader.ignore(name);
  }
  return attributes;
}

ValueId CompositionCall::dequantized(std::size_t index, Attributes attributes) const {
  return emit.add("DequantizeLinear", {input(index), input(index + 1), optional(index + 2)},
                  std::move(attributes));
}

ValueId CompositionCall::quantized(ValueId value, std::size_t scale_index, std::size_t like) const {
  ValueId zero_point = optional(scale_index + 1);
  if (zero_point == kNoValue)
    zero_point = emit.constant(Tensor::zeros(emit.graph().type_of(input(like)), {}));
  return emit.add("QuantizeLinear", {value, input(scale_index), zero_point});
}

ValueId CompositionCall::plus_optional(ValueId value, std::size_t index) const {
  return optional(index) == kNoValue ? value : emit.add("Add", {value, inputs[index]});
}

ValueId CompositionCall::scaled(ValueId value, float factor) const {
  return factor == 1 ? value : emit.add("Mul", {value, emit.number(factor, value)});
}

ValueId CompositionCall::converted(ValueId value, DType type) const {
  return emit.graph().type_of(value) == type ? value : emit.cast(value, type);
}

}  // namespace blocq

// ONNX Runtime's operators that have a counterpart in standard ONNX.
#include "import/compositions/call.h"

namespace blocq {
namespace {

using Call = CompositionCall;

ValueIds same_as_standard(Call& call) {
  return {call.emit.add(call.spec.type, call.inputs, call.forwarded())};
}

ValueId flattened(Call& call, ValueId value) {
  return call.emit.add("Reshape", {value, call.emit.integers({-1})});
}

ValueIds expand_dims(Call& call) {
  return {call.emit.add("Unsqueeze",
                        {call.input(0), flattened(call, call.emit.cast(call.input(1), DType::Int64))})};
}

ValueIds pad(Call& call) {
  return {call.emit.add("Pad", {call.input(0), flattened(call, call.input(1)), call.optional(2)},
                        call.forwarded())};
}

ValueIds range(Call& call) {
  const ValueId delta = call.optional(2) == kNoValue ? call.emit.number(1, call.input(0)) : call.input(2);
  return {call.emit.add("Range", {call.input(0), call.input(1), delta})};
}

// ONNX Runtime's Unique keeps the order of first appearance, and lacks the standard's second output.
ValueIds unique(Call& call) {
  const ValueIds outputs = call.emit.add(make_op("Unique", {{"sorted", 0}}, 4), {call.input(0)});
  return {outputs[0], outputs[2], outputs[3]};
}

const CompositionRegistration kRegistration = {
    {"DequantizeLinear", 3, same_as_standard},
    {"ExpandDims", 2, expand_dims},
    {"GatherND", 2, same_as_standard},
    {"GridSample", 2, same_as_standard},
    {"Pad", 3, pad},
    {"QuantizeLinear", 3, same_as_standard},
    {"Range", 3, range},
    {"Trilu", 2, same_as_standard},
    {"Unique", 1, unique},
};

}  // namespace
}  // namespace blocq

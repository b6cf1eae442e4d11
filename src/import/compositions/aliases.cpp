// Operators that ONNX has too, or later took over.
#include "import/compositions/call.h"

namespace blocq {
namespace {

using Call = CompositionCall;

ValueIds same_as_standard(Call& call) {
  return {call.emit.add(call.spec.type, call.inputs, call.forwarded())};
}

const CompositionRegistration kRegistration = {
    {"DequantizeLinear", 3, same_as_standard},
    {"QuantizeLinear", 3, same_as_standard},
};

}  // namespace
}  // namespace blocq

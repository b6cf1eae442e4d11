// Activations.
#include "import/compositions/call.h"

namespace blocq {
namespace {

using Call = CompositionCall;

ValueIds gelu(Call& call) {
  const std::string approximate = call.spec.type == "FastGelu" ? "tanh" : "none";
  return {call.emit.add("Gelu", {call.plus_optional(call.input(0), 1)}, {{"approximate", approximate}})};
}

ValueIds quick_gelu(Call& call) {
  const ValueId gate =
      call.emit.add("Sigmoid", {call.scaled(call.input(0), call.reader.number("alpha", 1.702F))});
  return {call.emit.add("Mul", {call.input(0), gate})};
}

const CompositionRegistration kRegistration = {
    {"BiasGelu", 2, gelu},
    {"FastGelu", 2, gelu},
    {"Gelu", 1, gelu},
    {"QuickGelu", 1, quick_gelu},
};

}  // namespace
}  // namespace blocq

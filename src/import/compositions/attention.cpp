// ONNX Runtime's attention operators.
#include "import/attention.h"
#include "import/compositions/call.h"
#include "import/compositions/parts.h"

namespace blocq {
namespace {

using Call = CompositionCall;

ValueIds quantized_attention(Call& call) {
  const ValueIds operands = {call.input(0), call.input(1), call.optional(6), call.optional(7)};
  const ValueId joined = call.plus_optional(scaled_matmul(call, operands, call.input(3), call.input(4)), 2);
  return expand_joined_attention(call.emit, call.reader, joined, call.optional(5), call.optional(8));
}

ValueIds group_query_attention(Call& call) {
  return expand_group_query_attention(call.emit, call.reader, call.inputs);
}

const CompositionRegistration kRegistration = {
    {"GroupQueryAttention", 17, group_query_attention},
    {"QAttention", 9, quantized_attention},
};

}  // namespace
}  // namespace blocq

// Products and convs with what ONNX Runtime fuses into them.
#include <algorithm>
#include <array>
#include "import/compositions/call.h"
#include "import/compositions/parts.h"
#include "ops/tensor/matrix_transpose.h"

namespace blocq {
namespace {

using Call = CompositionCall;

ValueIds dynamic_quantize_matmul(Call& call) {
  const ValueIds data = call.emit.add(make_op("DynamicQuantizeLinear", {}, 3), {call.input(0)});
  return {call.plus_optional(
      scaled_matmul(call, {data[0], call.input(1), data[2], call.optional(3)}, data[1], call.input(2)), 4)};
}

ValueIds matmul_integer_to_float(Call& call) {
  const ValueIds operands = {call.input(0), call.input(1), call.optional(4), call.optional(5)};
  return {call.plus_optional(scaled_matmul(call, operands, call.input(2), call.input(3)), 6)};
}

// With transBatch, the rows' axis comes before the batch axes.
ValueId matmul_operand(Call& call, std::size_t index, char letter) {
  const bool swap = call.reader.flag(str("trans", letter), false);
  const bool rows_first = call.reader.flag(str("transBatch", letter), false);
  const ValueId operand = call.input(index);
  if (!swap && !rows_first) return operand;
  return call.emit.add(std::make_shared<MatrixTranspose>(rows_first, swap), {operand})[0];
}

ValueIds fused_matmul(Call& call) {
  const ValueId product =
      call.emit.add("MatMul", {matmul_operand(call, 0, 'A'), matmul_operand(call, 1, 'B')});
  return {call.scaled(product, call.reader.number("alpha", 1))};
}

ValueId activated(Call& call, ValueId value, const Floats& parameters) {
  const auto* type = call.reader.find<std::string>("activation");
  if (!type) return value;
  if (*type == "Clip" && parameters.size() == 2)
    return call.emit.add(
        "Clip", {value, call.emit.number(parameters[0], value), call.emit.number(parameters[1], value)});
  constexpr std::array<std::string_view, 9> kKnown = {"Relu",      "Tanh",        "Sigmoid",
                                                      "LeakyRelu", "HardSigmoid", "Elu",
                                                      "Softplus",  "Softsign",    "ThresholdedRelu"};
  if (std::ranges::find(kKnown, *type) == kKnown.end() || parameters.size() > 2)
    fail("activation ", quote(*type), " is not supported");
  Attributes attributes;
  for (std::size_t i = 0; i < parameters.size(); ++i)
    attributes.set(i == 0 ? "alpha" : "beta", parameters[i]);
  return call.emit.add(*type, {value}, attributes);
}

ValueIds fused_conv(Call& call) {
  const ValueId conv = call.emit.add("Conv", {call.input(0), call.input(1), call.optional(2)},
                                     call.forwarded({"activation", "activation_params"}));
  const auto* parameters = call.reader.find<Floats>("activation_params");
  return {activated(call, call.plus_optional(conv, 3), parameters ? *parameters : Floats())};
}

ValueIds fused_gemm(Call& call) {
  const ValueId gemm = call.emit.add("Gemm", call.inputs,
                                     call.forwarded({"activation", "activation_alpha", "activation_beta"}));
  Floats parameters;
  for (const std::string_view name : {"activation_alpha", "activation_beta"}) {
    const auto* parameter = call.reader.find<float>(name);
    if (!parameter) break;
    parameters.push_back(*parameter);
  }
  return {activated(call, gemm, parameters)};
}

const CompositionRegistration kRegistration = {
    {"DynamicQuantizeMatMul", 5, dynamic_quantize_matmul},
    {"FusedConv", 4, fused_conv},
    {"FusedGemm", 3, fused_gemm},
    {"FusedMatMul", 2, fused_matmul},
    {"MatMulIntegerToFloat", 7, matmul_integer_to_float},
};

}  // namespace
}  // namespace blocq

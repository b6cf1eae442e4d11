// Products and convs with what ONNX Runtime fuses into them.
#include <algorithm>
#include <array>
#include "base/dtype.h"
#include "import/compositions/call.h"
#include "import/compositions/parts.h"
#include "ops/support/checks.h"
#include "ops/tensor/any_rank_transpose.h"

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

struct FusedActivation {
  std::string_view type;
  /// The attributes of that operator, in the order of FusedConv's list.
  std::array<std::string_view, 2> parameters;
};

constexpr auto kActivations = std::to_array<FusedActivation>({
    {"Celu", {"alpha"}},
    {"Clip", {"min", "max"}},
    {"Elu", {"alpha"}},
    {"HardSigmoid", {"alpha", "beta"}},
    {"HardSwish", {}},
    {"LeakyRelu", {"alpha"}},
    {"ParametricSoftplus", {"alpha", "beta"}},
    {"Relu", {}},
    {"ScaledTanh", {"alpha", "beta"}},
    {"Selu", {"alpha", "gamma"}},
    {"Sigmoid", {}},
    {"Softplus", {}},
    {"Softsign", {}},
    {"Tanh", {}},
    {"ThresholdedRelu", {"alpha"}},
});

// Applies the fused activation. FusedConv gives its parameters as a list, and FusedGemm as named attributes.
// Parameters that the activation does not take are ignored.
ValueId activated(Call& call, ValueId value) {
  Emitter& emit = call.emit;
  const Floats listed = call.spec.attributes.get("activation_params", Floats());
  for (const std::string_view name : {"params", "alpha", "beta", "gamma"})
    call.reader.ignore(str("activation_", name));
  const auto* type = call.reader.find<std::string>("activation");
  if (!type || type->empty()) return value;
  const auto* activation = std::ranges::find(kActivations, *type, &FusedActivation::type);
  if (activation == kActivations.end()) fail("activation ", quote(*type), " is not supported");
  if (*type == "Clip") {
    if (listed.size() != 2) fail("activation 'Clip' needs two values in 'activation_params'");
    return emit.add("Clip", {value, emit.number(listed[0], value), emit.number(listed[1], value)});
  }
  Attributes attributes;
  for (std::size_t i = 0; const std::string_view name : activation->parameters) {
    if (name.empty()) break;
    const float* parameter =
        i < listed.size() ? &listed[i++] : call.reader.find<float>(str("activation_", name));
    if (parameter) attributes.set(std::string(name), *parameter);
  }
  if (!find_composition(*type, kOnnxDomain)) return emit.add(*type, {value}, attributes);
  return expand_composition(emit, {"", *type, 1, attributes, 1}, {value})[0];
}

Attributes without_activation(Call& call) {
  return call.forwarded(
      {"activation", "activation_params", "activation_alpha", "activation_beta", "activation_gamma"});
}

ValueIds fused_conv(Call& call) {
  const ValueId conv =
      call.emit.add("Conv", {call.input(0), call.input(1), call.optional(2)}, without_activation(call));
  return {activated(call, call.plus_optional(conv, 3))};
}

ValueIds fused_gemm(Call& call) {
  return {activated(call, call.emit.add("Gemm", call.inputs, without_activation(call)))};
}

ValueIds matmul_integer16(Call& call) {
  const std::vector<DType> types = call.emit.graph().types_of({call.input(0), call.input(1)});
  for (const DType type : types) {
    if (type != DType::UInt16) require_type(type, DType::Int16, "each input");
  }
  const DType sum = types == std::vector{DType::UInt16, DType::UInt16} ? DType::UInt32 : DType::Int32;
  return {call.emit.add("MatMul", {call.emit.cast(call.input(0), sum), call.emit.cast(call.input(1), sum)})};
}

// The distances between the rows of two matrices, as |a|^2 + |b|^2 - 2 a.b.
ValueIds distances(Call& call) {
  Emitter& emit = call.emit;
  const bool takes_root = call.reader.choice("metric", {"sqeuclidean", "euclidean"}) == 1;
  const ValueId rows = emit.add("Transpose", {call.input(0)}, {{"perm", Ints{0, 1}}});
  const ValueId columns = emit.add("Transpose", {call.input(1)}, {{"perm", Ints{1, 0}}});
  const ValueId norms = emit.add("Add", {emit.add("ReduceSumSquare", {rows, emit.integers({1})}),
                                         emit.add("ReduceSumSquare", {columns, emit.integers({0})})});
  // Rounding can make a squared distance of 0 slightly negative.
  const ValueId squares =
      emit.add("Relu", {emit.add("Add", {call.scaled(emit.add("MatMul", {rows, columns}), -2), norms})});
  return {takes_root ? emit.add("Sqrt", {squares}) : squares};
}

ValueIds conv_transpose_with_dynamic_pads(Call& call) {
  Emitter& emit = call.emit;
  const ValueIds operands = {call.input(0), call.input(1), call.optional(3)};
  const ValueId pads = call.input(2);
  require_type(emit.graph().type_of(pads), DType::Int64, "the pads");
  Attributes window = call.forwarded();
  const std::string automatic = window.get<std::string>("auto_pad", "");
  if (const Tensor* constant = emit.graph().constant(pads)) window.set("pads", integers_of(*constant));
  const ValueId whole = emit.add("ConvTranspose", operands, window);
  if (window.has("pads") || (!automatic.empty() && automatic != "NOTSET")) return {whole};
  // The pads of a transposed conv crop its result. The batch and the channels get none.
  const ValueId by_side = emit.add("Reshape", {emit.add("Neg", {pads}), emit.integers({2, -1})});
  const ValueId all_axes = emit.add("Pad", {by_side, emit.integers({0, 2, 0, 0})});
  return {emit.add("Pad", {whole, emit.add("Reshape", {all_axes, emit.integers({-1})})})};
}

const CompositionRegistration kRegistration = {
    {"CDist", 2, distances},
    {"ConvTransposeWithDynamicPads", 4, conv_transpose_with_dynamic_pads},
    {"DynamicQuantizeMatMul", 5, dynamic_quantize_matmul},
    {"FusedConv", 4, fused_conv},
    {"FusedGemm", 3, fused_gemm},
    {"FusedMatMul", 2, fused_matmul},
    {"MatMulInteger16", 2, matmul_integer16},
    {"MatMulIntegerToFloat", 7, matmul_integer_to_float},
    {"TransposeMatMul", 2, fused_matmul},
};

}  // namespace
}  // namespace blocq

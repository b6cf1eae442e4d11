// Operators whose inputs and outputs are quantized: each dequantizes, computes in float and quantizes.
#include "import/compositions/call.h"
#include "import/compositions/parts.h"

namespace blocq {
namespace {

using Call = CompositionCall;

// QLinearAdd gives Add.
std::string_view float_type(const Call& call) {
  return std::string_view(call.spec.type).substr(std::size("QLinear") - 1);
}

ValueIds qlinear_unary(Call& call) {
  return {call.quantized(call.emit.add(float_type(call), {call.dequantized(0)}, call.forwarded()), 3)};
}

ValueIds qlinear_binary(Call& call) {
  return {call.quantized(call.emit.add(float_type(call), {call.dequantized(0), call.dequantized(3)}), 6)};
}

ValueIds qlinear_where(Call& call) {
  return {call.quantized(call.emit.add("Where", {call.input(0), call.dequantized(1), call.dequantized(4)}), 7,
                         1)};
}

ValueIds qlinear_concat(Call& call) {
  ValueIds parts;
  for (std::size_t i = 2; i < call.inputs.size(); i += 3) parts.push_back(call.dequantized(i));
  return {call.quantized(call.emit.add("Concat", parts, call.forwarded()), 0, 2)};
}

ValueIds qlinear_softmax(Call& call) {
  // Before opset 13, Softmax flattens the axes from `axis` on.
  const int opset = call.reader.required<std::int64_t>("opset") < 13 ? 11 : 13;
  const OpPtr softmax = make_op({"", "Softmax", opset, {{"axis", call.reader.integer("axis", -1)}}, 1});
  return {call.quantized(call.emit.add(softmax, {call.dequantized(0)})[0], 3)};
}

ValueIds qlinear_average_pool(Call& call) {
  const Attributes window = call.forwarded({"channels_last"});
  if (!call.reader.flag("channels_last", false))
    return {call.quantized(call.emit.add("AveragePool", {call.dequantized(0)}, window), 3)};
  const std::size_t spatial_rank = call.reader.required<Ints>("kernel_shape").size();
  const ValueId pooled =
      call.emit.add("AveragePool", {to_channels_first(call.emit, call.dequantized(0), spatial_rank)}, window);
  return {call.quantized(to_channels_last(call.emit, pooled, spatial_rank), 3)};
}

ValueIds qlinear_global_average_pool(Call& call) {
  Emitter& emit = call.emit;
  const ValueId data = call.dequantized(0);
  if (!call.reader.flag("channels_last", false))
    return {call.quantized(emit.add("GlobalAveragePool", {data}), 3)};
  const ValueId one = emit.constant(make_scalar<std::int64_t>(1));
  const ValueId last = emit.add("Sub", {emit.add("Size", {emit.add("Shape", {call.input(0)})}), one});
  return {call.quantized(emit.add("ReduceMean", {data, emit.add("Range", {one, last, one})}), 3)};
}

ValueIds qgemm(Call& call) {
  Emitter& emit = call.emit;
  const std::int64_t column_axis = call.reader.flag("transB", false) ? 0 : 1;
  ValueIds operands = {call.dequantized(0), call.dequantized(3, {{"axis", column_axis}})};
  // The bias is added to the integer sum, so it shares the sum's scale, alpha included.
  if (call.optional(6) != kNoValue) {
    const ValueId scale =
        call.scaled(emit.add("Mul", {call.input(1), call.input(4)}), call.reader.number("alpha", 1));
    operands.push_back(emit.add("Mul", {call.cast(call.input(6), DType::Float32), scale}));
  }
  const ValueId result = emit.add("Gemm", operands, call.forwarded({"beta"}));
  // The zero point alone decides whether the result is quantized, since it alone has the type.
  if (call.optional(8) == kNoValue)
    return {call.optional(7) == kNoValue ? result : emit.add("Div", {result, call.input(7)})};
  const ValueId scale = call.optional(7) == kNoValue ? emit.constant(make_scalar(1.0F)) : call.input(7);
  return {emit.add("QuantizeLinear", {result, scale, call.input(8)})};
}

const CompositionRegistration kRegistration = {
    {"QGemm", 9, qgemm},
    {"QLinearAdd", 8, qlinear_binary},
    {"QLinearAveragePool", 5, qlinear_average_pool},
    {"QLinearConcat", kVariadic, qlinear_concat},
    {"QLinearGlobalAveragePool", 5, qlinear_global_average_pool},
    {"QLinearLeakyRelu", 5, qlinear_unary},
    {"QLinearMul", 8, qlinear_binary},
    {"QLinearSigmoid", 5, qlinear_unary},
    {"QLinearSoftmax", 5, qlinear_softmax},
    {"QLinearWhere", 9, qlinear_where},
};

}  // namespace
}  // namespace blocq

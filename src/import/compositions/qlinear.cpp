// Operators whose inputs and outputs are quantized: each dequantizes, computes in float and quantizes.
#include <algorithm>

#include "import/compositions/call.h"
#include "ops/tensor/any_rank_transpose.h"
#include "ops/window.h"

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

// Blocq's convs and pools work channels-last too, so the transposes around `type` move nothing.
ValueId windowed(Call& call, std::string_view type, ValueIds inputs, Attributes window) {
  Emitter& emit = call.emit;
  if (!call.reader.flag("channels_last", call.spec.type == "NhwcMaxPool"))
    return emit.add(type, std::move(inputs), std::move(window));
  inputs[0] = emit.add(std::make_shared<ChannelTranspose>(false), {inputs[0]})[0];
  const ValueId result = emit.add(type, std::move(inputs), std::move(window));
  return emit.add(std::make_shared<ChannelTranspose>(true), {result})[0];
}

// Under ceil_mode, ONNX Runtime's quantized pool counts the part of a window that overhangs the input, and
// AveragePool does not. Explicit padding makes AveragePool count it.
Attributes with_overhang_as_padding(Call& call, Attributes attributes) {
  Window window = Window::read(call.reader);
  const std::size_t rank = window.kernel_shape.size();
  if (window.auto_pad == Window::AutoPad::Valid) window.pads.clear();
  if (window.pads.empty()) window.pads.resize(2 * rank);
  if (window.strides.empty()) window.strides.resize(rank, 1);
  const bool is_same =
      window.auto_pad == Window::AutoPad::SameUpper || window.auto_pad == Window::AutoPad::SameLower;
  if (!window.ceil_mode || is_same || window.pads.size() != 2 * rank || window.strides.size() != rank)
    return attributes;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    // No window may start in the padding at the end.
    std::int64_t& after = window.pads[rank + axis];
    after = std::min(after + window.strides[axis], window.kernel_shape[axis]) - 1;
  }
  attributes.set("pads", window.pads);
  attributes.set("auto_pad", std::string("NOTSET"));
  attributes.set("ceil_mode", std::int64_t{0});
  return attributes;
}

ValueIds qlinear_average_pool(Call& call) {
  Attributes window = call.forwarded({"channels_last"});
  if (call.reader.flag("count_include_pad", false)) window = with_overhang_as_padding(call, window);
  return {call.quantized(windowed(call, float_type(call), {call.dequantized(0)}, window), 3)};
}

ValueIds nhwc_max_pool(Call& call) { return {windowed(call, "MaxPool", {call.input(0)}, call.forwarded())}; }

ValueIds qlinear_conv(Call& call) {
  if (call.optional(0) == kNoValue) fail("input 0 is required but missing");
  return {windowed(call, "QLinearConv", call.inputs, call.forwarded({"channels_last"}))};
}

ValueIds qgemm(Call& call) {
  Emitter& emit = call.emit;
  const std::int64_t column_axis = call.reader.flag("transB", false) ? 0 : 1;
  ValueIds operands = {call.dequantized(0), call.dequantized(3, {{"axis", column_axis}})};
  // The bias is added to the integer sum, so it shares the sum's scale, alpha included.
  if (call.optional(6) != kNoValue) {
    const ValueId scale =
        call.scaled(emit.add("Mul", {call.input(1), call.input(4)}), call.reader.number("alpha", 1));
    operands.push_back(emit.add("Mul", {emit.cast(call.input(6), DType::Float32), scale}));
  }
  const ValueId result = emit.add("Gemm", operands, call.forwarded({"beta"}));
  // The result is quantized only if there is a zero point, since nothing else gives the output's type.
  if (call.optional(8) == kNoValue)
    return {call.optional(7) == kNoValue ? result : emit.add("Div", {result, call.input(7)})};
  const ValueId scale = call.optional(7) == kNoValue ? emit.constant(make_scalar(1.0F)) : call.input(7);
  return {emit.add("QuantizeLinear", {result, scale, call.input(8)})};
}

const CompositionRegistration kRegistration = {
    {"NhwcMaxPool", 1, nhwc_max_pool},
    {"QGemm", 9, qgemm},
    {"QLinearAdd", 8, qlinear_binary},
    {"QLinearAveragePool", 5, qlinear_average_pool},
    {"QLinearConcat", kVariadic, qlinear_concat},
    {"QLinearConv", 9, qlinear_conv},
    {"QLinearGlobalAveragePool", 5, qlinear_average_pool},
    {"QLinearLeakyRelu", 5, qlinear_unary},
    {"QLinearMul", 8, qlinear_binary},
    {"QLinearSigmoid", 5, qlinear_unary},
    {"QLinearSoftmax", 5, qlinear_softmax},
    {"QLinearWhere", 9, qlinear_where},
};

}  // namespace
}  // namespace blocq

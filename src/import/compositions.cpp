#include "import/compositions.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/limits.h"
#include "import/attention.h"
#include "ops/tensor/matrix_transpose.h"

namespace blocq {

struct CompositionCall {
  Emitter& emit;
  const OpSpec& spec;
  OpReader reader;
  const ValueIds& inputs;

  ValueId optional(std::size_t index) const { return index < inputs.size() ? inputs[index] : kNoValue; }
  ValueId input(std::size_t index) const {
    if (optional(index) == kNoValue) fail("input ", index, " is required but missing");
    return inputs[index];
  }

  // All attributes that `own` does not name, for the standard operator to check.
  Attributes forwarded(std::initializer_list<std::string_view> own = {}) {
    Attributes attributes;
    for (const auto& [name, value] : spec.attributes.entries()) {
      if (std::ranges::find(own, name) != own.end()) continue;
      attributes.set(name, value);
      reader.ignore(name);
    }
    return attributes;
  }

  // The tensor at `index` is followed by its scale and zero point.
  ValueId dequantized(std::size_t index, Attributes attributes = {}) const {
    return emit.add("DequantizeLinear", {input(index), input(index + 1), optional(index + 2)},
                    std::move(attributes));
  }

  // Without a zero point, the result has the type of input `like`.
  ValueId quantized(ValueId value, std::size_t scale_index, std::size_t like = 0) const {
    ValueId zero_point = optional(scale_index + 1);
    if (zero_point == kNoValue)
      zero_point = emit.constant(Tensor::zeros(emit.graph().type_of(input(like)), {}));
    return emit.add("QuantizeLinear", {value, input(scale_index), zero_point});
  }

  ValueId plus_optional(ValueId value, std::size_t index) const {
    return optional(index) == kNoValue ? value : emit.add("Add", {value, inputs[index]});
  }

  ValueId scaled(ValueId value, float factor) const {
    return factor == 1 ? value : emit.add("Mul", {value, emit.number(factor, value)});
  }

  ValueId cast(ValueId value, DType type) const {
    return emit.add("Cast", {value}, {{"to", static_cast<std::int64_t>(type)}});
  }
};

namespace {

using Call = CompositionCall;

// QLinearAdd gives Add.
std::string_view float_type(const Call& call) {
  return std::string_view(call.spec.type).substr(std::size("QLinear") - 1);
}

ValueIds same_as_standard(Call& call) {
  return {call.emit.add(call.spec.type, call.inputs, call.forwarded())};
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

Ints axes_up_to(std::size_t rank) {
  if (rank > limits::kMaxRank) fail("rank ", rank, " is past the limit of ", limits::kMaxRank);
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

ValueIds qlinear_average_pool(Call& call) {
  const Attributes window = call.forwarded({"channels_last"});
  if (!call.reader.flag("channels_last", false))
    return {call.quantized(call.emit.add("AveragePool", {call.dequantized(0)}, window), 3)};
  Ints to_first = axes_up_to(call.reader.required<Ints>("kernel_shape").size() + 2);
  Ints to_last = to_first;
  std::rotate(to_first.begin() + 1, to_first.end() - 1, to_first.end());
  std::rotate(to_last.begin() + 1, to_last.begin() + 2, to_last.end());
  const ValueId data = call.emit.add("Transpose", {call.dequantized(0)}, {{"perm", to_first}});
  return {call.quantized(
      call.emit.add("Transpose", {call.emit.add("AveragePool", {data}, window)}, {{"perm", to_last}}), 3)};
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
  return {call.optional(7) == kNoValue ? result : call.quantized(result, 7)};
}

// Takes MatMulInteger's inputs.
ValueId scaled_matmul(Call& call, ValueIds operands, ValueId data_scale, ValueId weight_scale) {
  Emitter& emit = call.emit;
  const ValueId sum = call.cast(emit.add("MatMulInteger", std::move(operands)), DType::Float32);
  const DType type = emit.graph().type_of(weight_scale);
  if (type == DType::Float32) return emit.add("Mul", {sum, emit.add("Mul", {data_scale, weight_scale})});
  // A sum can be past the range of float16.
  const ValueId scale =
      emit.add("Mul", {call.cast(data_scale, DType::Float32), call.cast(weight_scale, DType::Float32)});
  return call.cast(emit.add("Mul", {sum, scale}), type);
}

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

ValueIds gelu(Call& call) {
  const std::string approximate = call.spec.type == "FastGelu" ? "tanh" : "none";
  return {call.emit.add("Gelu", {call.plus_optional(call.input(0), 1)}, {{"approximate", approximate}})};
}

ValueIds quick_gelu(Call& call) {
  const ValueId gate =
      call.emit.add("Sigmoid", {call.scaled(call.input(0), call.reader.number("alpha", 1.702F))});
  return {call.emit.add("Mul", {call.input(0), gate})};
}

ValueIds skip_layer_normalization(Call& call) {
  const ValueId sum = call.emit.add("Add", {call.plus_optional(call.input(0), 4), call.input(1)});
  ValueIds operands = {sum, call.input(2)};
  if (call.optional(3) != kNoValue) operands.push_back(call.input(3));
  const Attributes attributes = {{"epsilon", call.reader.number("epsilon", 1e-12F)}};
  // The sum follows the statistics, as a fourth output.
  ValueIds outputs = call.emit.add(
      make_op("LayerNormalization", attributes, std::min<std::size_t>(call.spec.output_count, 3)), operands);
  outputs.push_back(sum);
  return outputs;
}

ValueIds embed_layer_normalization(Call& call) {
  Emitter& emit = call.emit;
  // It only says whether the second output is asked for.
  call.reader.ignore("mask_index_type");
  const ValueId ids = call.input(0);
  ValueId positions = call.optional(8);
  if (positions == kNoValue) {
    const auto number = [&](std::int64_t value) { return emit.constant(make_scalar(value)); };
    positions =
        emit.add("Range", {number(0), emit.add("Gather", {emit.add("Shape", {ids}), number(1)}), number(1)});
  }
  ValueId sum = emit.add(
      "Add", {emit.add("Gather", {call.input(2), ids}), emit.add("Gather", {call.input(3), positions})});
  if (call.optional(4) != kNoValue)
    sum = emit.add("Add", {sum, emit.add("Gather", {call.input(4), call.input(1)})});
  const ValueId result = emit.add("LayerNormalization", {sum, call.input(5), call.input(6)},
                                  {{"epsilon", call.reader.number("epsilon", 1e-12F)}});
  // Without a mask, the lengths are zeros.
  const ValueId mask = call.optional(7) != kNoValue ? call.input(7) : call.scaled(ids, 0);
  const ValueId ones = call.cast(emit.add("Equal", {mask, emit.number(1, mask)}), DType::Int32);
  return {result, emit.add("ReduceSum", {ones, emit.integers({1})}, {{"keepdims", std::int64_t{0}}}), sum};
}

ValueIds quantized_attention(Call& call) {
  const ValueIds operands = {call.input(0), call.input(1), call.optional(6), call.optional(7)};
  const ValueId joined = call.plus_optional(scaled_matmul(call, operands, call.input(3), call.input(4)), 2);
  return expand_joined_attention(call.emit, call.reader, joined, call.optional(5), call.optional(8));
}

ValueIds skip_rms_normalization(Call& call) {
  const ValueId sum = call.emit.add("Add", {call.plus_optional(call.input(0), 3), call.input(1)});
  const Attributes attributes = {{"epsilon", call.reader.number("epsilon", 1e-12F)}};
  const ValueIds norm =
      call.emit.add(make_op("SimplifiedLayerNormalization", attributes, 2), {sum, call.input(2)});
  // It takes out no mean, so that output is zeros.
  return {norm[0], call.scaled(norm[1], 0), norm[1], sum};
}

ValueIds group_query_attention(Call& call) {
  return expand_group_query_attention(call.emit, call.reader, call.inputs);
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

constexpr auto kCompositions = std::to_array<Composition>({
    {"BiasGelu", 2, gelu},
    {"DequantizeLinear", 3, same_as_standard},
    {"DynamicQuantizeMatMul", 5, dynamic_quantize_matmul},
    {"EmbedLayerNormalization", 9, embed_layer_normalization},
    {"FastGelu", 2, gelu},
    {"FusedConv", 4, fused_conv},
    {"FusedGemm", 3, fused_gemm},
    {"FusedMatMul", 2, fused_matmul},
    {"Gelu", 1, gelu},
    {"GroupQueryAttention", 17, group_query_attention},
    {"MatMulIntegerToFloat", 7, matmul_integer_to_float},
    {"QAttention", 9, quantized_attention},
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
    {"QuantizeLinear", 3, same_as_standard},
    {"QuickGelu", 1, quick_gelu},
    {"SkipLayerNormalization", 5, skip_layer_normalization},
    {"SkipSimplifiedLayerNormalization", 4, skip_rms_normalization},
});

}  // namespace

std::span<const Composition> compositions() { return kCompositions; }

const Composition* find_composition(std::string_view type) {
  const auto* found = std::ranges::find(kCompositions, type, &Composition::type);
  return found == kCompositions.end() ? nullptr : found;
}

ValueIds expand_composition(Emitter& emit, const OpSpec& spec, const ValueIds& inputs) {
  const Composition& composition = *find_composition(spec.type);
  if (inputs.size() > composition.max_inputs)
    fail("it has ", inputs.size(), " inputs, but takes at most ", composition.max_inputs);
  Call call{emit, spec, OpReader(spec), inputs};
  ValueIds outputs = composition.expand(call);
  call.reader.check_all_read();
  return outputs;
}

}  // namespace blocq

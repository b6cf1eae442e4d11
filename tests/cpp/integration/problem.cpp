#include "integration/problem.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/dtype.h"
#include "ops/support/cast.h"

namespace blocq::test {
namespace {

using Kind = Activation::Kind;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

Quantization draw_quantization(Random& random, bool dyadic) {
  const DType type = random.byte_type();
  const IntegerRange range = range_of(type);
  const auto zero_point = random.pick<std::int64_t>(
      {range.lowest, range.lowest + 128, range.lowest + 127, random.between(range.lowest, range.highest)});
  return {type, dyadic ? random.pick({0x1p-3F, 0x1p-4F, 0x1p-5F}) : random.real(0.01F, 0.08F),
          static_cast<std::int32_t>(zero_point)};
}

Activation draw_activation(Random& random, bool dyadic) {
  if (dyadic || random.one_in(2)) {
    return random.pick<Activation>({{Kind::Clip, 0, kInfinity},
                                    {Kind::Clip, 0, 6},
                                    {Kind::Clip, -1.25F, 2},
                                    {Kind::Clip, -kInfinity, 0.5F},
                                    {Kind::LeakyRelu, 0.25F}});
  }
  return random.pick<Activation>({{Kind::Linear, -0.7F, 0.3F},
                                  {Kind::LeakyRelu, -1.1F},
                                  {Kind::Tanh},
                                  {Kind::Sigmoid},
                                  {Kind::Gelu},
                                  {Kind::GeluTanh},
                                  {Kind::Swish, 1},
                                  {Kind::Swish, 1.702F},
                                  {Kind::HardSigmoid, 0.2F, 0.5F},
                                  {Kind::HardSwish, 1.0F / 6, 0.5F},
                                  {Kind::Mish}});
}

Tensor draw_addend(Random& random, const Shape& shape, bool dyadic) {
  Tensor addend = random.reals(shape, -2, 2);
  for (std::int64_t i = 0; dyadic && i < addend.size(); ++i) {
    addend.data<float>()[i] = std::round(addend.data<float>()[i] * 64) / 64;
  }
  return addend;
}

void add_constant_operand(Problem& problem, Combine combine, Tensor operand) {
  problem.constant_operands.push_back(problem.inputs.size());
  problem.inputs.push_back(std::move(operand));
  problem.common.epilogue.steps.emplace_back(combine);
}

/// Turns the output's one scale, and perhaps its zero point, into one for each channel.
void quantize_per_channel(Problem& problem, Random& random, Quantization& output) {
  const Shape shape = problem.channel_operand_shape();
  Tensor scales(DType::Float32, shape);
  // Some let a clip to [0, 6] pass for saturation, and some do not.
  const float largest = random.pick({0.02F, 0.08F});
  for (std::int64_t i = 0; i < scales.size(); ++i)
    scales.data<float>()[i] = problem.dyadic ? random.pick({0x1p-3F, 0x1p-5F}) : random.real(0.01F, largest);
  add_constant_operand(problem, {Combine::Kind::Div, std::nullopt, true}, scales);
  output.scale = 1;
  if (!random.one_in(3)) return;
  output.zero_point = 0;
  add_constant_operand(problem, {Combine::Kind::RoundThenAdd, std::nullopt, true},
                       cast(random.bytes(output.type, shape), DType::Float32));
}

void add_combine(Problem& problem, Random& random, Shape shape) {
  if (!problem.channel_operand_shape().empty() && random.one_in(3)) {
    shape = problem.channel_operand_shape();
    problem.constant_operands.push_back(problem.inputs.size());
  }
  Combine combine{!problem.dyadic && random.one_in(4) ? Combine::Kind::Mul : Combine::Kind::Add};
  if (!random.one_in(4)) combine.operand = draw_quantization(random, problem.dyadic);
  problem.inputs.push_back(combine.operand ? random.bytes(combine.operand->type, shape)
                                           : draw_addend(random, shape, problem.dyadic));
  problem.common.epilogue.steps.emplace_back(combine);
}

void draw_scales(Problem& problem, Random& random, const Sums& sums) {
  const Shape shape = random.one_in(3) ? Shape{} : Shape{problem.channels()};
  if (problem.dyadic) {
    problem.inputs[kDataScale] = make_scalar(0.25F);
    std::vector<float> scales(element_count(shape));
    for (float& scale : scales) scale = random.pick({0x1p-3F, 0x1p-4F, 0x1p-5F});
    problem.inputs[kWeightScale] = make_tensor(shape, scales);
    return;
  }
  double largest = 1;
  for (const double sum : sums.values) largest = std::max(largest, std::abs(sum));
  const float data_scale = random.one_in(8) ? 1 : random.real(0.01F, 0.1F);
  if (data_scale != 1) problem.inputs[kDataScale] = make_scalar(data_scale);
  if (problem.separate_channels() > 1 && random.one_in(2))
    problem.inputs[kDataScale] = random.reals({problem.separate_channels()}, data_scale / 2, data_scale);
  const auto scale = static_cast<float>(4 / largest / data_scale);
  problem.inputs[kWeightScale] = random.reals(shape, scale / 2, scale * 2);
}

/// Each zero point in turn holds for `run` values.
template <class T>
void subtract(std::span<const T> values, const std::vector<std::int64_t>& zeros, std::int64_t run,
              std::int32_t* result) {
  const T* value = values.data();
  const T* const end = value + values.size();
  while (value != end) {
    for (const std::int64_t zero : zeros) {
      for (std::int64_t i = 0; i < run; ++i) *result++ = static_cast<std::int32_t>(*value++ - zero);
    }
  }
}

}  // namespace

OperandRecipe OperandRecipe::random(Random& random) {
  if (random.one_in(5)) return {DType::Float32, DType::Float32};
  using enum Fill;
  using enum ZeroPoint;
  return {random.byte_type(),
          random.byte_type(),
          random.pick({Uniform, Uniform, Uniform, Extremes, Highest, Lowest, Near}),
          random.pick({Uniform, Uniform, Moderate, Moderate, Extremes, Highest, Lowest}),
          !random.one_in(3),
          random.pick({None, Middle, Middle, Middle, PerTensor, PerChannel})};
}

void Problem::draw_operands(Random& random, const OperandRecipe& recipe) {
  if (recipe.data_type == DType::Float32) {
    const auto bound = static_cast<float>(3 / std::sqrt(element_count(weight_shape) / channels()));
    inputs[kData] = random.reals(data_shape, -2, 2);
    inputs[kWeight] = random.reals(weight_shape, -bound, bound);
    return;
  }
  using enum OperandRecipe::ZeroPoint;
  if (recipe.data_zero_point) {
    const Shape shape = separate_channels() > 1 && random.one_in(2) ? Shape{separate_channels()} : Shape{};
    inputs[kDataZeroPoint] =
        random.bytes(recipe.data_type, shape, random.one_in(4) ? Fill::Extremes : Fill::Uniform);
  }
  if (recipe.weight_zero_point == Middle) {
    inputs[kWeightZeroPoint] = Tensor::zeros(recipe.weight_type, {});
    if (recipe.weight_type == DType::UInt8) *inputs[kWeightZeroPoint].data<std::uint8_t>() = 128;
  } else if (recipe.weight_zero_point != None) {
    inputs[kWeightZeroPoint] =
        random.bytes(recipe.weight_type, recipe.weight_zero_point == PerChannel ? Shape{channels()} : Shape{},
                     random.one_in(4) ? Fill::Extremes : Fill::Uniform);
  }
  const auto centre = [&](std::size_t input) {
    return inputs[input].defined() ? integer_at(inputs[input]) : 0;
  };
  inputs[kData] = random.bytes(recipe.data_type, data_shape, recipe.data, centre(kDataZeroPoint));
  inputs[kWeight] = random.bytes(recipe.weight_type, weight_shape, recipe.weight, centre(kWeightZeroPoint));
}

void Problem::draw_epilogue(Random& random, bool with_operands) {
  const Sums result = sums();
  if (quantized()) draw_scales(*this, random, result);
  if (!random.one_in(4)) inputs[kBias] = draw_addend(random, {channels()}, dyadic);

  Epilogue& epilogue = common.epilogue;
  if (random.one_in(3)) epilogue.steps.emplace_back(draw_activation(random, dyadic));
  for (auto stages = random.pick({0, 0, 0, 1, 1, 2}); stages > 0; --stages) {
    if (!random.one_in(3)) epilogue.steps.emplace_back(RoundTrip{draw_quantization(random, dyadic)});
    if (with_operands && !random.one_in(4)) add_combine(*this, random, result.shape);
    if (random.one_in(2)) epilogue.steps.emplace_back(draw_activation(random, dyadic));
  }
  if (random.one_in(quantized() ? 4 : 2)) return;
  epilogue.output = draw_quantization(random, dyadic);
  if (with_operands && !channel_operand_shape().empty() && random.one_in(4))
    quantize_per_channel(*this, random, *epilogue.output);
  if (!random.one_in(6)) return;
  epilogue.table = {random.byte_type()};
  for (std::uint8_t& byte : epilogue.table->bytes) byte = static_cast<std::uint8_t>(random.between(0, 255));
}

void Problem::draw_all(Random& random, bool with_operands) {
  draw_all(random, OperandRecipe::random(random), with_operands);
}

void Problem::draw_all(Random& random, OperandRecipe recipe, bool with_operands) {
  dyadic = recipe.data_type != DType::Float32 && random.one_in(4);
  if (dyadic) {
    recipe.data = recipe.weight = Fill::Near;
    if (recipe.weight_zero_point == OperandRecipe::ZeroPoint::PerChannel)
      recipe.weight_zero_point = OperandRecipe::ZeroPoint::Middle;
  }
  draw_operands(random, recipe);
  common.integer_result = quantized() && !dyadic && random.one_in(4);
  if (!common.integer_result) draw_epilogue(random, with_operands);
  const bool per_channel = std::ranges::any_of(
      std::array{kDataScale, kDataZeroPoint},
      [&](std::size_t input) { return inputs[input].defined() && inputs[input].size() > 1; });
  if (random.one_in(4) && !per_channel)
    run_time_inputs.insert(run_time_inputs.end(), {kDataScale, kDataZeroPoint});
}

bool Problem::is_fed(std::size_t input) const {
  return inputs[input].defined() &&
         (input == kData ||
          (input >= kFirstEpilogueOperand && std::ranges::count(constant_operands, input) == 0) ||
          std::ranges::count(run_time_inputs, input) != 0);
}

double Problem::input_at(std::size_t input, const Sums& sums, std::int64_t index, double if_left_out) const {
  const Tensor& tensor = inputs[input];
  if (!tensor.defined()) return if_left_out;
  if (input >= kFirstEpilogueOperand && tensor.shape() == sums.shape) return number_at(tensor, index);
  return number_at(tensor, index / sums.channel_stride % channels() / (channels() / tensor.size()));
}

Graph Problem::graph(bool offloaded) const {
  Graph graph;
  graph.sources = {{"layer", "Layer"}};
  std::vector<ValueId> ids;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::string name = str("input", i);
    if (is_fed(i)) {
      ids.push_back(graph.add_input({name, inputs[i].type()}));
    } else {
      ids.push_back(inputs[i].defined() ? graph.add_constant(name, inputs[i]) : kNoValue);
    }
  }
  Node& node = graph.add_node(op(), ids, {"layer", {0}});
  node.region = offloaded ? 0 : kNoRegion;
  for (const ValueId output : node.outputs) graph.add_output(output);
  return graph;
}

std::vector<Tensor> Problem::feeds() const {
  std::vector<Tensor> feeds;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (is_fed(i)) feeds.push_back(inputs[i]);
  }
  return feeds;
}

Centred Problem::centred(std::size_t operand, std::size_t zero_point, std::int64_t channel_stride) const {
  const Tensor& tensor = inputs[operand];
  if (!quantized()) return {.reals = tensor.data<float>()};
  std::vector<std::int64_t> zeros(inputs[zero_point].defined() ? inputs[zero_point].size() : 1);
  for (std::int64_t i = 0; inputs[zero_point].defined() && i < std::ssize(zeros); ++i)
    zeros[i] = integer_at(inputs[zero_point], i);
  Centred result{.integers = std::vector<std::int32_t>(tensor.size())};
  if (tensor.type() == DType::Int8) {
    subtract(tensor.elements<std::int8_t>(), zeros, channel_stride, result.integers.data());
  } else {
    subtract(tensor.elements<std::uint8_t>(), zeros, channel_stride, result.integers.data());
  }
  return result;
}

}  // namespace blocq::test

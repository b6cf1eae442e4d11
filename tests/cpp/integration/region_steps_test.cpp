#include <gmock/gmock.h>

#include <cmath>

#include "base/dtype.h"
#include "integration/harness.h"
#include "ops/fused/pointwise.h"
#include "ops/fused/pool.h"
#include "ops/interpreter.h"

// The steps between a region's contractions, against the operators' portable kernels, which ONNX's node tests
// check. Scales are powers of two, so the two must agree to the bit.
namespace blocq::test {
namespace {

using testing::Contains;
using testing::Not;

class Region {
 public:
  explicit Region(Random& random) : random_(random) {}

  Quantization quantization() {
    return {random_.byte_type(), random_.pick({0x1p-3F, 0x1p-4F}),
            static_cast<std::int32_t>(random_.between(0, 127))};
  }

  ValueId input(DType type, const Shape& shape) {
    Tensor& feed =
        feeds_.emplace_back(is_8bit(type) ? random_.bytes(type, shape) : random_.reals(shape, -9, 9));
    for (std::int64_t i = 0; !is_8bit(type) && i < feed.size(); ++i)
      feed.data<float>()[i] = std::round(feed.data<float>()[i] * 32) / 32;
    return graph_.add_input({str("x", feeds_.size()), type, {}});
  }

  template <class T>
  ValueId constant(const std::vector<T>& values) {
    return graph_.add_constant("constant", make_tensor({std::ssize(values)}, values));
  }

  std::vector<ValueId> add(OpPtr op, std::vector<ValueId> inputs) {
    Node& node = graph_.add_node(std::move(op), std::move(inputs), {str("node", graph_.nodes.size())});
    node.region = 0;
    return node.outputs;
  }

  /// A pool of one tap changes nothing, but leaves its result channels-last.
  ValueId channels_last(ValueId value, std::size_t rank) {
    std::optional<Quantization> same;
    if (is_8bit(graph_.type_of(value))) same = Quantization{graph_.type_of(value)};
    return add(std::make_shared<FusedPool>(
                   PoolParams{.window = {Ints(rank - 2, 1)}, .input = same, .epilogue = {.output = same}}),
               {value})[0];
  }

  /// Returns the kernels of the steps that ran.
  std::vector<std::string> expect_portable_results(const std::vector<ValueId>& outputs) {
    for (const ValueId output : outputs) graph_.add_output(output);
    Options options = test_options();
    options.threads = random_.pick({1, 2, 3});
    const Model model(graph_, options);
    const std::vector<Tensor> expected = interpret(graph_, feeds_);
    const std::vector<Tensor> actual = run_guarded(model, feeds_);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_EQ(actual[i].shape(), expected[i].shape());
      std::int64_t same = 0;
      while (same < expected[i].size() && number_at(actual[i], same) == number_at(expected[i], same)) ++same;
      EXPECT_EQ(same, expected[i].size()) << to_string(feeds_[0].shape()) << '\n' << print(graph_);
    }
    std::vector<StepProfile> steps;
    std::vector<Tensor> kept = actual;
    model.program->run(
        feeds_, [&](std::size_t index, DType, const Shape&) { return kept[index].data(); }, &steps);
    std::vector<std::string> kernels;
    kernels.reserve(steps.size());
    for (const StepProfile& step : steps) kernels.push_back(step.kernel);
    return kernels;
  }

 private:
  Random& random_;
  Graph graph_;
  std::vector<Tensor> feeds_;
};

Shape image_shape(Random& random) {
  Shape shape = {random.between(1, 2), random.pick({1, 2, 3, 4, 17, 70})};
  for (std::int64_t axes = random.between(1, 3); axes > 0; --axes)
    shape.push_back(random.between(4, shape.size() == 2 && !short_run() ? 30 : 8));
  return shape;
}

TEST(RegionSteps, PointwiseBroadcastsInEitherOrder) {
  for_each_seed(150, [](Random& random) {
    Region region(random);
    const Shape shape = image_shape(random);
    const auto maybe_quantized = [&] {
      return random.one_in(3) ? std::nullopt : std::optional(region.quantization());
    };
    const auto operand = [&](const std::optional<Quantization>& quantization, bool broadcasts) {
      Shape own = shape;
      for (std::int64_t& size : own) size = broadcasts && random.one_in(2) ? 1 : size;
      if (broadcasts) own.erase(own.begin(), own.begin() + random.between(0, std::ssize(own)));
      const ValueId value = region.input(quantization ? quantization->type : DType::Float32, own);
      return own.size() > 2 && random.one_in(2) ? region.channels_last(value, own.size()) : value;
    };
    PointwiseParams params{maybe_quantized(), {.output = maybe_quantized()}};
    const std::int64_t operands = random.between(0, 2);
    const bool first_broadcasts = operands > 0 && random.one_in(4);
    std::vector<ValueId> inputs = {operand(params.input, first_broadcasts)};
    for (std::int64_t i = 0; i < operands; ++i) {
      const Combine combine{random.pick({Combine::Kind::Add, Combine::Kind::Mul}), maybe_quantized()};
      inputs.push_back(operand(combine.operand, (i > 0 || !first_broadcasts) && random.one_in(2)));
      params.epilogue.steps.insert(params.epilogue.steps.end(), {combine, RoundTrip{region.quantization()}});
    }
    const ValueId result = region.add(std::make_shared<FusedPointwise>(params), inputs)[0];
    region.expect_portable_results({random.one_in(2) ? region.channels_last(result, shape.size()) : result});
  });
}

TEST(RegionSteps, PoolsTakeAnyWindow) {
  for_each_seed(120, [](Random& random) {
    Region region(random);
    const Shape shape = image_shape(random);
    PoolParams params{.count_include_pad = random.one_in(2), .input = region.quantization()};
    params.epilogue.output = random.one_in(2) ? params.input : region.quantization();
    params.window.ceil_mode = random.one_in(3);
    // An average is exact only if its divisor is a power of two.
    if (random.one_in(2)) params.kind = PoolParams::Kind::Average;
    for (std::size_t axis = 2; axis < shape.size(); ++axis) {
      params.window.kernel_shape.push_back(params.kind == PoolParams::Kind::Max ? random.between(2, 3) : 2);
      params.window.strides.push_back(random.between(1, 3));
      params.window.dilations.push_back(params.window.kernel_shape.back() == 2 ? random.between(1, 2) : 1);
      params.window.pads.insert(params.window.pads.end(), {random.between(0, 1), random.between(0, 1)});
    }
    region.expect_portable_results(
        region.add(std::make_shared<FusedPool>(params), {region.input(params.input->type, shape)}));
  });
}

TEST(RegionSteps, DataMovesWithoutLeavingChannelsLast) {
  for_each_seed(100, [](Random& random) {
    Region region(random);
    const Shape shape = {2, 6, 4, 8};
    const DType type = random.pick({DType::UInt8, DType::Float32});
    const ValueId x = region.channels_last(region.input(type, shape), 4);
    const std::int64_t axis = random.between(-4, 3);
    const std::int64_t kind = random.between(0, 4);
    std::vector<ValueId> results;
    if (kind == 0) results = region.add(make_op("Split", {{"axis", axis}, {"num_outputs", 2}}, 2), {x});
    if (kind == 1)
      results = region.add(make_op("Slice"), {x, region.constant(Ints{1}), region.constant(Ints{4}),
                                              random.one_in(3) ? kNoValue : region.constant(Ints{axis})});
    if (kind == 2) results = region.add(make_op("Pad"), {x, region.constant(Ints{0, 1, 2, 0, 0, 3, 1, 2})});
    if (kind == 3)
      results = region.add(make_op("Resize"), {x, kNoValue, region.constant(Floats{1, 1, 2, 3})});
    if (kind == 4)
      results = region.add(make_op("Concat", {{"axis", axis}}), {x, region.channels_last(x, 4), x});
    const std::size_t outputs = results.size();
    // One reorder for the input and one for each output.
    EXPECT_EQ(std::ranges::count(region.expect_portable_results(results), "blocq:reorder"), 1 + outputs);
  });
}

TEST(RegionSteps, ProducersWriteIntoAConcat) {
  Random random(1);
  Region region(random);
  const ValueId left = region.channels_last(region.input(DType::UInt8, {2, 5, 4, 3}), 4);
  const ValueId right = region.channels_last(region.input(DType::UInt8, {2, 70, 4, 3}), 4);
  EXPECT_THAT(region.expect_portable_results(region.add(make_op("Concat", {{"axis", 1}}), {left, right})),
              Not(Contains("blocq:copy")));
}

TEST(RegionSteps, TransposesAroundChannelsLastCostNothing) {
  Random random(1);
  Region region(random);
  const ValueId planar = region.add(make_op("Transpose", {{"perm", Ints{0, 3, 1, 2}}}),
                                    {region.input(DType::UInt8, {2, 4, 5, 6})})[0];
  const std::vector<ValueId> back =
      region.add(make_op("Transpose", {{"perm", Ints{0, 2, 3, 1}}}), {region.channels_last(planar, 4)});
  EXPECT_THAT(region.expect_portable_results(back), testing::ElementsAre("blocq:max_pool"));
}

}  // namespace
}  // namespace blocq::test

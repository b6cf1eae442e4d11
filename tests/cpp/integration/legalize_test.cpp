#include "partition/legalize.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "base/dtype.h"
#include "integration/contract.h"
#include "integration/harness.h"
#include "ops/fused/pointwise.h"
#include "ops/fused/pool.h"
#include "ops/interpreter.h"
#include "partition/alter_layout.h"
#include "runtime/plan/candidates.h"

namespace blocq::test {
namespace {

constexpr Target kVnni{Target::Architecture::X86, Isa::Avx512CoreVnni};
constexpr Target kAvx2{Target::Architecture::X86, Isa::Avx2};
constexpr Target kArmDot{Target::Architecture::Arm, Isa::Native, true};

/// Blocks that leave padding on nearly every shape.
struct OddBlocks final : KernelSelector {
  DType data_type() const override { return DType::UInt8; }
  Layout weight_layout(const Contraction& /*op*/, DType /*type*/, const Shape& shape) const override {
    if (shape.size() == 2) return Layout::parse("CN5n3c", kDenseAxes);
    const std::string axes = conv_axes(shape.size() - 2);
    return Layout::parse(axes + "3i5o", axes);
  }
};

Graph legalized(Graph graph, const Target& target) {
  legalize(graph, Candidates(target, {}, graph));
  verify(graph);
  const DType data_type = target.dot_product ? DType::Int8 : DType::UInt8;
  for (const Node& node : graph.nodes) {
    if (node.region == kNoRegion || !node.as<Contraction>() || !is_8bit(graph.type_of(node.inputs[kData])))
      continue;
    EXPECT_EQ(graph.type_of(node.inputs[kData]), data_type);
    EXPECT_EQ(graph.type_of(node.inputs[kWeight]), DType::Int8);
  }
  return graph;
}

void expect_legalization_keeps_results(const Problem& problem, Random& random) {
  Graph graph = problem.graph();
  if (random.one_in(2)) alter_layout(graph, OddBlocks(), std::nullopt);
  graph = legalized(graph, random.pick({kVnni, kAvx2, kArmDot}));
  EXPECT_EQ(contract_violation(problem, problem.sums(), interpret(graph, problem.feeds())), "")
      << print(graph);
}

/// Builds a network of one 8-bit type in region 0.
class Network {
 public:
  explicit Network(DType type) : type_(type) {}

  Quantization quantization(float scale) {
    return {type_, scale, static_cast<std::int32_t>(range_of(type_).lowest + random_.between(100, 150))};
  }
  ValueId input(DType type) {
    const Shape shape = {1, 4, 6, 6};
    feeds.push_back(type == DType::Float32 ? random_.reals(shape, -3, 3) : random_.bytes(type, shape));
    return graph.add_input({str("x", feeds.size()), type});
  }
  ValueId constant(const Tensor& tensor) { return graph.add_constant("constant", tensor); }
  ValueId integers(const Ints& values) { return constant(make_tensor({std::ssize(values)}, values)); }
  ValueId add(OpPtr op, std::vector<ValueId> inputs, int region = 0) {
    Node& node = graph.add_node(std::move(op), std::move(inputs), {str("n", graph.nodes.size())});
    node.region = region;
    return node.outputs[0];
  }
  ValueId pointwise(PointwiseParams params, std::vector<ValueId> inputs) {
    return add(std::make_shared<FusedPointwise>(std::move(params)), std::move(inputs));
  }
  ValueId conv(ValueId data, std::int64_t channels, ValueId residual = kNoValue, int region = 0) {
    ConvParams params;
    std::vector<ValueId> inputs = {data,
                                   constant(random_.bytes(type_, {4, channels, 1, 1})),
                                   constant(make_scalar(0x1p-13F)),
                                   constant(random_.bytes(type_, {}, Fill::Moderate)),
                                   kNoValue,
                                   constant(random_.bytes(type_, {4}, Fill::Moderate)),
                                   kNoValue};
    if (residual != kNoValue) {
      params.epilogue.steps = {RoundTrip{quantization(0.05F)},
                               Combine{Combine::Kind::Add, quantization(0.02F)}};
      inputs.push_back(residual);
    }
    params.epilogue.output = quantization(0.04F);
    return add(std::make_shared<FusedConv>(params), inputs, region);
  }
  ValueId table(ValueId data) {
    const Quantization same = quantization(1);
    LookupTable table{type_};
    for (std::uint8_t& byte : table.bytes) byte = static_cast<std::uint8_t>(random_.between(0, 255));
    return pointwise({same, {{}, same, table}}, {data});
  }

  /// Checks that legalizing changes no byte of any output, and returns the number of nodes that it adds.
  std::int64_t added_nodes(const Target& target) const {
    const Graph legal = legalized(graph, target);
    const std::vector<Tensor> expected = interpret(graph, feeds);
    const std::vector<Tensor> actual = interpret(legal, feeds);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(std::ranges::equal(std::span(expected[i].data<char>(), expected[i].byte_size()),
                                     std::span(actual[i].data<char>(), actual[i].byte_size())))
          << print(legal);
    }
    return std::ssize(legal.nodes) - std::ssize(graph.nodes);
  }

  Graph graph;
  std::vector<Tensor> feeds;

 private:
  DType type_;
  Random random_{1};
};

constexpr std::array<std::pair<DType, Target>, 2> kWrongTypes = {
    {{DType::Int8, kVnni}, {DType::UInt8, kArmDot}}};

TEST(Legalize, KeepsResultsOnThePortableKernels) {
  for_each_seed(24, [](Random& random) {
    expect_legalization_keeps_results(ConvProblem::random(random), random);
    expect_legalization_keeps_results(DenseProblem::random(random), random);
    expect_legalization_keeps_results(MatMulProblem::random(random), random);
  });
}

TEST(Legalize, AddsNoNodeInsideARegion) {
  for (const auto& [type, target] : kWrongTypes) {
    Network net(type);
    ValueId x = net.pointwise({{}, {.output = net.quantization(0.03F)}}, {net.input(DType::Float32)});
    x = net.conv(net.table(net.conv(x, 4)), 4, x);
    x = net.add(make_op("Concat", {{"axis", 1}}),
                {x, net.conv(x, 4), net.constant(Random(2).bytes(type, {1, 1, 6, 6}))});
    x = net.add(make_op("Pad"), {x, net.integers({0, 0, 1, 0, 0, 0, 0, 1})});
    x = net.add(make_op("Transpose", {{"perm", Ints{0, 1, 3, 2}}}), {x});
    x = net.add(make_op("Resize"), {x, kNoValue, kNoValue, net.integers({1, 9, 8, 8})});
    x = net.add(make_op("Reshape"), {x, net.integers({1, 9, 4, 16})});
    const Quantization pooled = net.quantization(1);
    x = net.add(std::make_shared<FusedPool>(PoolParams{
                    .window = {.kernel_shape = {2, 2}}, .input = pooled, .epilogue = {.output = pooled}}),
                {x});
    net.graph.add_output(net.pointwise({net.quantization(1), {}}, {net.conv(x, 9)}));
    EXPECT_EQ(net.added_nodes(target), 0);
  }
}

TEST(Legalize, ConvertsAtTheEdgesOfARegion) {
  for (const auto& [type, target] : kWrongTypes) {
    Network net(type);
    const ValueId x = net.input(type);
    const ValueId inner = net.conv(x, 4);
    net.graph.add_output(net.conv(inner, 4, net.conv(x, 4)));
    net.graph.add_output(inner);
    net.graph.add_output(net.conv(inner, 4, kNoValue, kNoRegion));
    // One for the input, however many read it, and one for the value that also leaves the region.
    EXPECT_EQ(net.added_nodes(target), 2);
    net.graph.add_output(net.conv(x, 4, kNoValue, 1));
    EXPECT_EQ(net.added_nodes(target), 3);
  }
}

TEST(Legalize, DropsWeightZeroPointsThatBecomeZeroAndKeepsPaddingZero) {
  Random random(1);
  DenseProblem problem = DenseProblem::sized(1, 2, 3);
  problem.draw_operands(random, {.weight_type = DType::UInt8, .weight = Fill::Highest});
  problem.inputs[kWeightZeroPoint] = make_tensor<std::uint8_t>({3}, {128, 128, 128});
  Graph graph = problem.graph();
  alter_layout(graph, OddBlocks(), Layout::parse("NC4n", kDenseAxes));
  graph = legalized(graph, kVnni);
  EXPECT_EQ(graph.nodes[0].input(kWeightZeroPoint), kNoValue);
  EXPECT_EQ(integers_of(*graph.constant(graph.nodes[0].inputs[kWeight])),
            (Ints{127, 127, 127, 0, 127, 127, 127, 0}));
}

TEST(AlterLayout, PacksASharedWeightOnceAndLeavesARightOneAlone) {
  Random random(1);
  DenseProblem problem = DenseProblem::sized(2, 10, 17);
  problem.draw_operands(random, {});
  Graph graph = problem.graph();
  Node& second = graph.add_node(problem.op(), graph.nodes[0].inputs, {"second"});
  second.region = 0;
  graph.add_output(second.outputs[0]);
  const std::size_t values = graph.values.size();
  const auto weight = [&] { return *graph.constant(graph.nodes[0].inputs[kWeight]); };

  alter_layout(graph, OddBlocks(), std::nullopt);
  const Tensor packed = weight();
  EXPECT_EQ(packed.shape(), (Shape{4, 4, 5, 3}));
  EXPECT_EQ(graph.nodes[0].inputs[kWeight], graph.nodes[1].inputs[kWeight]);
  EXPECT_EQ(graph.values.size(), values);
  alter_layout(graph, OddBlocks(), std::nullopt);
  EXPECT_EQ(weight().data(), packed.data());
  alter_layout(graph, OddBlocks(), Layout::plain(kDenseAxes));
  EXPECT_EQ(integers_of(weight()), integers_of(problem.inputs[kWeight]));
}

}  // namespace
}  // namespace blocq::test

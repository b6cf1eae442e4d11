#include "blocq/compare.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <limits>

#include "base/dtype.h"
#include "ops/fused/pointwise.h"
#include "runtime/compare/difference.h"
#include "runtime/compare/saturation.h"
#include "runtime/compare/twins.h"

namespace blocq {
namespace {

/// Copies its input, but its kernel is `error` off in the last element, where its twin is right.
class Faulty final : public Op {
 public:
  explicit Faulty(int error) : Op({"test", "Faulty", 1}), error_(error) {}

  std::vector<Tensor> evaluate(Inputs inputs) const override { return {inputs[0].clone()}; }
  void run(Inputs inputs, Outputs outputs) const override {
    std::copy_n(inputs[0].data<std::uint8_t>(), inputs[0].size(), outputs[0].data<std::uint8_t>());
    outputs[0].data<std::uint8_t>()[outputs[0].size() - 1] += error_;
  }

 private:
  int error_;
};

TEST(CompareLayers, FindsEachFaultyKernelAndNoLayerAfterIt) {
  Graph graph;
  ValueId value = graph.add_input({"x", DType::UInt8});
  for (const int error : {0, 1, 3, 0}) {
    Node& node = graph.add_node(std::make_shared<Faulty>(error), {value}, {str("layer", graph.nodes.size())});
    node.region = 0;
    value = node.outputs[0];
  }
  graph.add_output(value);
  const auto layers = compare_layers(Model(graph, {}), {{"x", make_tensor<std::uint8_t>({3}, {1, 2, 3})}});
  Strings found;
  for (const LayerComparison& layer : layers) {
    found.push_back(str(layer.name, ": ", layer.differing, " of ", layer.elements, " by ",
                        layer.largest_difference, layer.within_contract ? "" : ", wrong"));
  }
  EXPECT_THAT(found, testing::ElementsAre("layer0: 0 of 3 by 0", "layer1: 1 of 3 by 1",
                                          "layer2: 1 of 3 by 3, wrong", "layer3: 0 of 3 by 0"));
}

bool allows(const Epilogue& epilogue, float input, const Tensor& actual) {
  const FusedPointwise op({std::nullopt, epilogue});
  const std::vector inputs = {make_scalar(input)};
  LayerComparison layer;
  measure_difference(op, inputs, op.evaluate(inputs), {actual}, layer);
  return layer.within_contract;
}

TEST(MeasureDifference, AllowsWhatOneStepOfAnInnerRoundingExplains) {
  const Epilogue coarse_then_fine{{RoundTrip{{DType::UInt8, 10, 0}}}, Quantization{DType::UInt8, 1, 0}};
  EXPECT_TRUE(allows(coarse_then_fine, 25, make_scalar<std::uint8_t>(30)));
  EXPECT_FALSE(allows(coarse_then_fine, 25, make_scalar<std::uint8_t>(40)));
}

TEST(MeasureDifference, HoldsFloatsToTheirTolerance) {
  EXPECT_TRUE(allows({}, 100, make_scalar(100.0005F)));
  EXPECT_FALSE(allows({}, 100, make_scalar(100.002F)));
  EXPECT_FALSE(allows({}, 100, make_scalar(std::numeric_limits<float>::quiet_NaN())));
}

TEST(Saturation, CountsThePairsThatOverflowOnThisInput) {
  const Tensor weight = make_tensor<std::int8_t>({3, 2}, {127, 127, -128, -100, 127, -128});
  const auto count = [&](const Tensor& data) {
    return count_saturating_pairs(FusedDense({}), std::vector{data, weight});
  };
  EXPECT_EQ(count(make_tensor<std::uint8_t>({1, 2}, {255, 255})), 2);
  EXPECT_EQ(count(make_tensor<std::uint8_t>({1, 2}, {130, 129})), 1);
  EXPECT_EQ(count(make_tensor<std::uint8_t>({2, 2}, {255, 0, 0, 255})), 0);
  // Signed data is shifted by 128 first.
  EXPECT_EQ(count(make_tensor<std::int8_t>({1, 2}, {2, 1})), 1);
}

TEST(Saturation, PairsChannelsOnlyWithinAGroup) {
  const Tensor data = make_tensor<std::uint8_t>({1, 2, 1}, {255, 255});
  const Tensor weight = make_tensor<std::int8_t>({1, 2, 1}, {127, 127});
  EXPECT_EQ(count_saturating_pairs(FusedConv({}), std::vector{data, weight}), 1);
  EXPECT_EQ(count_saturating_pairs(FusedConv({{}, {}, 2}), std::vector{data, weight.reshaped({2, 1, 1})}), 0);
}

}  // namespace
}  // namespace blocq

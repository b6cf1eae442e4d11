#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "base/dtype.h"
#include "base/parallel.h"
#include "ops/attention/attention.h"
#include "ops/fused/contraction.h"
#include "ops/fused/pointwise.h"
#include "ops/fused/pool.h"
#include "ops/support/shapes.h"

namespace blocq {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr Quantization kBytes{DType::Int8, 0.5F, -3};

Epilogue every_step() {
  LookupTable table;
  table.bytes[255] = 9;
  return {{Activation{Activation::Kind::Clip, 0, std::numeric_limits<float>::infinity()}, RoundTrip{kBytes},
           Combine{Combine::Kind::Mul, kBytes}, Combine{}},
          kBytes,
          table};
}

Strings attribute_names(const Op& op) {
  Strings names;
  for (const auto& [name, value] : op.spec().attributes.entries()) names.push_back(name);
  return names;
}

OpPtr rebuilt_with(const Op& op, const char* name, AttributeValue value) {
  OpSpec spec = op.spec();
  spec.attributes.set(name, std::move(value));
  return make_op(spec);
}

TEST(FusedSpec, ConvIsRebuiltFromItsAttributes) {
  const Packing packing{Layout::parse("OHWI16o4i", "OIHW"), {6, 2, 3, 3}};
  const Window window{.strides = {2, 1}, .auto_pad = Window::AutoPad::SameLower, .output_padding = {1, 0}};
  const OpPtr op = make_op(FusedConv({{every_step(), false, packing}, window, 3, true}).spec());
  const ConvParams& params = dynamic_cast<const FusedConv&>(*op).params();
  EXPECT_TRUE(params.epilogue == every_step());
  EXPECT_TRUE(params.packing == packing);
  EXPECT_EQ(params.window.strides, window.strides);
  EXPECT_EQ(params.window.auto_pad, window.auto_pad);
  EXPECT_EQ(params.window.output_padding, window.output_padding);
  EXPECT_EQ(params.groups, 3);
  EXPECT_TRUE(params.transposed);
}

// Compiled files hold these names.
TEST(FusedSpec, AttributeNamesStayTheSame) {
  EXPECT_THAT(attribute_names(FusedPointwise({kBytes, every_step()})),
              testing::UnorderedElementsAre(
                  "input_type", "input_scale", "input_zero_point", "steps", "step0_alpha", "step0_beta",
                  "step1_type", "step1_scale", "step1_zero_point", "step2_type", "step2_scale",
                  "step2_zero_point", "output_type", "output_scale", "output_zero_point", "table"));
  const FusedDense dense({{{}, true, Packing{Layout::parse("NC8n", kDenseAxes), {5, 2}}}, {2, 3}});
  EXPECT_THAT(attribute_names(dense), testing::UnorderedElementsAre("output_widths", "weight_layout",
                                                                    "weight_shape", "integer_result"));
}

TEST(FusedSpec, BadAttributesAreRefused) {
  const FusedPointwise op({kBytes, every_step()});
  const auto refuses = [&](const char* name, const AttributeValue& value, const char* message) {
    EXPECT_THAT([&] { rebuilt_with(op, name, value); }, ThrowsMessage<Error>(HasSubstr(message)));
  };
  refuses("input_scale", 0.0F, "positive");
  refuses("output_zero_point", std::int64_t{128}, "outside int8");
  refuses("step1_type", std::string("int16"), "choices");
  refuses("steps", Strings{"sparkle"}, "sparkle");
  refuses("table", Tensor::zeros(DType::UInt8, {255}), "256");
  refuses("step9_alpha", 1.0F, "step9_alpha");

  OpSpec newer = op.spec();
  newer.opset = 2;
  EXPECT_THAT([&] { make_op(newer); }, ThrowsMessage<Error>(HasSubstr("opset 2")));
  EXPECT_THAT([] { rebuilt_with(FusedDense({}), "output_widths", Ints{1, 2}); },
              ThrowsMessage<Error>(HasSubstr("outputs")));
}

TEST(FusedDense, RefusesAWeightThatIsNotStoredAsItsPackingSays) {
  const FusedDense op({{.packing = Packing{Layout::parse("NC8n", kDenseAxes), {17, 10}}}});
  const std::vector inputs = {Tensor::zeros(DType::Float32, {1, 10}),
                              Tensor::zeros(DType::Float32, {17, 10})};
  EXPECT_THAT([&] { op.evaluate(inputs); }, ThrowsMessage<Error>(HasSubstr("[3, 10, 8]")));
}

TEST(FusedPointwise, BroadcastsEitherWay) {
  const FusedPointwise op({kBytes, {{Combine{}}, Quantization{DType::UInt8, 1, 10}}});
  const Tensor result = op.evaluate(
      std::vector{make_tensor<std::int8_t>({2, 1}, {-2, 0}), make_tensor<float>({3}, {0, 1, -20})})[0];
  EXPECT_THAT(integers_of(result), ElementsAre(10, 12, 0, 12, 12, 0));
}

TEST(FusedPool, AveragesRealValuesOverThePadding) {
  const FusedPool op({PoolParams::Kind::Average, {.kernel_shape = {2}, .pads = {1, 0}}, true, kBytes});
  const Tensor result = op.evaluate(std::vector{make_tensor<std::int8_t>({1, 1, 2}, {1, 5})})[0];
  EXPECT_THAT(std::vector(result.data<float>(), result.data<float>() + result.size()), ElementsAre(1, 3));
}

Tensor random_floats(const Shape& shape, std::mt19937& random) {
  Floats values(element_count(shape));
  for (float& value : values) value = std::normal_distribution<float>()(random);
  return make_tensor(shape, values);
}

double broadcast_at(const Tensor& tensor, const Shape& index) {
  const PerAxis strides = broadcast_strides(tensor.shape(), 4);
  return tensor
      .data<float>()[std::inner_product(index.begin(), index.end(), strides.begin(), std::int64_t{0})];
}

double attention_at(const std::vector<Tensor>& inputs, std::int64_t batch, std::int64_t query,
                    std::int64_t head, std::int64_t feature) {
  double total = 0;
  double weighted = 0;
  for (std::int64_t key = 0; key < inputs[1].shape()[1]; ++key) {
    double score = 0;
    for (std::int64_t i = 0; i < inputs[0].shape()[3]; ++i) {
      score +=
          broadcast_at(inputs[0], {batch, query, head, i}) * broadcast_at(inputs[1], {batch, key, head, i});
    }
    const double weight = std::exp(0.25 * score + broadcast_at(inputs[3], {batch, head, query, key}));
    total += weight;
    weighted += weight * broadcast_at(inputs[2], {batch, key, head, feature});
  }
  return weighted / total;
}

TEST(FusedAttention, MatchesAPlainLoopUnderEveryBroadcast) {
  std::mt19937 random(0);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  const ThreadScope threads(2);
  const std::vector<std::vector<Shape>> problems = {
      {{2, 5, 3, 4}, {2, 7, 3, 4}, {2, 7, 3, 6}, {2, 1, 1, 7}},
      {{1, 9, 3, 17}, {2, 33, 1, 17}, {2, 33, 1, 40}, {3, 9, 1}},
      {{1, 70, 1, 2}, {1, 1100, 1, 2}, {1, 1100, 1, 1}, {70, 1100}},
      {{1, 1, 2, 8}, {1, 1, 2, 8}, {1, 1, 2, 8}, {}},
  };
  for (const std::vector<Shape>& shapes : problems) {
    std::vector<Tensor> inputs;
    inputs.reserve(shapes.size());
    for (const Shape& shape : shapes) inputs.push_back(random_floats(shape, random));
    const Tensor result = FusedAttention({0.25F}).evaluate(inputs)[0];
    const PerAxis strides = strides_of(result.shape());
    for (std::int64_t i = 0; i < result.size(); i += 3) {
      const auto index = [&](std::size_t axis) { return i / strides[axis] % result.shape()[axis]; };
      ASSERT_NEAR(result.data<float>()[i], attention_at(inputs, index(0), index(1), index(2), index(3)), 1e-5)
          << to_string(shapes[0]);
    }
  }
}

}  // namespace
}  // namespace blocq

#include "ops/attention/attention.h"

#include <gtest/gtest.h>

#include <limits>

#include "base/dtype.h"
#include "integration/harness.h"
#include "ops/support/cast.h"

// tests/cpp/ops checks the portable twin against a plain loop.
namespace blocq::test {
namespace {

using Kind = ScoreStep::Kind;

struct Case {
  AttentionParams params{0.25F};
  /// Undefined where one is left out.
  std::vector<Tensor> inputs;
};

Quantization draw_quantization(Random& random, float scale) {
  Quantization quantization{random.byte_type(), scale * random.real(0.8F, 1.2F)};
  quantization.zero_point = static_cast<std::int32_t>(quantization.lowest() + random.between(100, 150));
  return quantization;
}

/// Floats, bytes, or floats that the node rounds.
Tensor draw_operand(Random& random, const Shape& shape, bool quantized, AttentionOperand& operand) {
  if (!quantized) return random.reals(shape, -1, 1);
  const Quantization quantization = draw_quantization(random, 0.01F);
  (random.one_in(3) ? operand.rounding : operand.stored) = quantization;
  return operand.stored ? random.bytes(quantization.type, shape) : random.reals(shape, -1, 1);
}

void draw_step(Random& random, const Shape& mask, Case& drawn) {
  const Kind kind = random.pick({Kind::Add, Kind::Scale, Kind::Round, Kind::FillUnless, Kind::FillWhere});
  drawn.params.steps.push_back({kind, draw_quantization(random, 0.05F),
                                random.pick({-9.0F, -std::numeric_limits<float>::infinity()})});
  drawn.inputs.push_back(kind == Kind::Round   ? Tensor()
                         : kind == Kind::Scale ? random.reals({}, -2, 2)
                         : kind == Kind::Add
                             ? random.reals(mask, -4, 0)
                             : cast(cast(random.reals(mask, 0, 2), DType::Int32), DType::Bool));
}

Case draw_case(Random& random) {
  const std::int64_t batch = random.between(1, 2);
  const std::int64_t key_heads = random.between(1, 2);
  const std::int64_t heads = key_heads * random.between(1, 2);
  const bool several_blocks = !short_run() && random.one_in(5);
  const std::int64_t queries = several_blocks ? 70 : random.between(1, 20);
  const std::int64_t keys = several_blocks ? 1100 : random.between(0, 90);
  const std::int64_t features = random.pick({1, 5, 16, 33});
  const auto or_one = [&](std::int64_t size) { return random.one_in(4) ? 1 : size; };

  Case drawn;
  AttentionParams& params = drawn.params;
  const bool quantized = !random.one_in(3);
  for (const Shape& shape :
       {Shape{or_one(batch), queries, heads, features}, Shape{or_one(batch), keys, key_heads, features},
        Shape{batch, keys, key_heads, random.pick({1, 7, 40})}}) {
    drawn.inputs.push_back(
        draw_operand(random, shape, quantized && !random.one_in(4), params.operands.at(drawn.inputs.size())));
  }
  params.steps.clear();
  for (std::int64_t steps = random.between(0, 3); steps > 0; --steps)
    draw_step(random, {or_one(batch), or_one(heads), or_one(queries), or_one(keys)}, drawn);
  params.grouped = true;
  params.causal = random.one_in(3);
  params.zeroes_nan = true;
  for (std::int64_t roundings = quantized ? random.between(0, 2) : 0; roundings > 0; --roundings) {
    Quantization& rounding = params.weight_roundings.emplace_back(draw_quantization(random, 0.002F));
    if (random.one_in(2)) rounding.zero_point = rounding.lowest();
  }
  if (quantized && random.one_in(3)) params.output = draw_quantization(random, 0.005F);
  return drawn;
}

Tensor run_kernel(const Case& drawn, Random& random) {
  Graph graph;
  std::vector<ValueId> ids;
  std::vector<Tensor> feeds;
  for (const Tensor& input : drawn.inputs) {
    if (input.defined()) graph.add_input({str('x', ids.size()), feeds.emplace_back(input).type()});
    ids.push_back(input.defined() ? graph.inputs.back() : kNoValue);
  }
  Node& node = graph.add_node(std::make_shared<FusedAttention>(drawn.params), ids, {"attention"});
  node.region = 0;
  graph.add_output(node.outputs[0]);
  const Model model(graph, any_threads(random));
  EXPECT_TRUE(contraction_facts(model, feeds).kernel.starts_with("blocq:attention"));
  return run_guarded(model, feeds)[0];
}

TEST(Attention, MatchesItsPortableTwin) {
  for_each_seed(300, [](Random& random) {
    const Case drawn = draw_case(random);
    const Tensor expected = FusedAttention(drawn.params).evaluate(drawn.inputs)[0];
    const Tensor actual = run_kernel(drawn, random);
    ASSERT_EQ(actual.shape(), expected.shape());
    for (std::int64_t i = 0; i < actual.size(); ++i)
      ASSERT_NEAR(number_at(actual, i), number_at(expected, i), drawn.params.output ? 1 : 1e-5) << i;
  });
}

TEST(Attention, AQueryGetsTheSameBitsAmongFewAsAmongMany) {
  for_each_seed(40, [](Random& random) {
    const std::int64_t keys = random.between(1, 200);
    const std::int64_t features = random.pick({6, 8, 20, 72});
    Case drawn;
    for (const std::int64_t tokens : {std::int64_t{9}, keys, keys})
      drawn.inputs.push_back(random.reals({1, tokens, 2, features}, -1, 1));
    // K comes with its features or its keys side by side.
    if (random.one_in(3)) {
      drawn.params.operands[1].axes = {0, 1, 3, 2};
      drawn.inputs[1] = drawn.inputs[1].reshaped({1, 2, features, keys});
    }
    const Tensor all = run_kernel(drawn, random);
    const Tensor queries = drawn.inputs[0];
    drawn.inputs[0] = Tensor::view(DType::Float32, {1, random.between(1, 4), 2, features}, queries.data());
    const Tensor few = run_kernel(drawn, random);
    for (std::int64_t i = 0; i < few.size(); ++i) ASSERT_EQ(few.data<float>()[i], all.data<float>()[i]) << i;
  });
}

}  // namespace
}  // namespace blocq::test

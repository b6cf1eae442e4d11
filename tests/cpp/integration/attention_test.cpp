#include "ops/attention/attention.h"

#include <gtest/gtest.h>

#include "integration/harness.h"

// tests/cpp/ops checks the portable twin against a plain loop.
namespace blocq::test {
namespace {

std::vector<Tensor> draw_inputs(Random& random) {
  const std::int64_t batch = random.between(1, 2);
  const std::int64_t heads = random.between(1, 3);
  const bool several_blocks = !short_run() && random.one_in(5);
  const std::int64_t queries = several_blocks ? 70 : random.between(1, 20);
  const std::int64_t keys = several_blocks ? 1100 : random.between(0, 40);
  const std::int64_t features = random.pick({1, 5, 16, 33});
  const auto or_one = [&](std::int64_t size) { return random.one_in(4) ? 1 : size; };
  std::vector inputs = {random.reals({or_one(batch), queries, or_one(heads), features}, -1, 1),
                        random.reals({or_one(batch), keys, or_one(heads), features}, -1, 1),
                        random.reals({batch, keys, heads, random.pick({1, 7, 40})}, -1, 1)};
  if (!random.one_in(3))
    inputs.push_back(random.reals({or_one(batch), or_one(heads), or_one(queries), or_one(keys)}, -4, 0));
  return inputs;
}

TEST(Attention, MatchesItsPortableTwin) {
  for_each_seed(60, [](Random& random) {
    const std::vector<Tensor> inputs = draw_inputs(random);
    const auto op = std::make_shared<FusedAttention>(AttentionParams{0.25F});
    Graph graph;
    for (std::size_t i = 0; i < inputs.size(); ++i) graph.add_input({str('x', i), DType::Float32});
    Node& node = graph.add_node(op, graph.inputs, {"attention"});
    node.region = 0;
    graph.add_output(node.outputs[0]);
    const Model model(graph, any_threads(random));

    EXPECT_EQ(contraction_facts(model, inputs).kernel, "blocq:attention");
    const Tensor expected = op->evaluate(inputs)[0];
    const Tensor actual = run_guarded(model, inputs)[0];
    ASSERT_EQ(actual.shape(), expected.shape());
    for (std::int64_t i = 0; i < actual.size(); ++i)
      ASSERT_NEAR(actual.data<float>()[i], expected.data<float>()[i], 1e-5) << i;
  });
}

}  // namespace
}  // namespace blocq::test

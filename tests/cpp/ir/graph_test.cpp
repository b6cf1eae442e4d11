#include "ir/graph.h"

#include <gmock/gmock.h>

#include "base/dtype.h"
#include "ir/registry.h"

namespace blocq {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

struct Probe final : Op {
  explicit Probe(OpReader& reader) { reader.integer("known", 0); }
  void run(Inputs /*inputs*/, Outputs /*outputs*/) const override {}
};

const OpRegistration registration = {{"Probe", 1, 2, construct<Probe>}};

Graph two_probes() {
  Graph graph;
  graph.sources = {{"first", "Probe"}, {"second", "Probe"}};
  const ValueId x = graph.add_input({"x", DType::Float32, {{{2, ""}, {-1, "n"}}}});
  const ValueId half = graph.add_constant("half", make_scalar(0.5F));
  const ValueId first = graph.add_node(make_op("Probe"), {x, half}, {"first", {0}}).outputs[0];
  graph.add_output(graph.add_node(make_op("Probe", {{"known", 3}}), {first}, {"second", {1}}).outputs[0]);
  return graph;
}

TEST(Graph, PrintsWithAndWithoutSpans) {
  EXPECT_EQ(print(two_probes(), {.spans = false}),
            "input %0: float32[2, n] 'x'\n"
            "%2: float32 = Probe(%0, float32[]{0.5})\n"
            "%3: float32 = Probe(%2) known=3\n"
            "output %3 'second'\n");
  EXPECT_THAT(print(two_probes()), HasSubstr("# 'second' from ['second']"));
}

TEST(Graph, VerifyNamesANodeOutOfOrder) {
  Graph graph = two_probes();
  verify(graph);
  std::swap(graph.nodes[0], graph.nodes[1]);
  EXPECT_THAT([&] { verify(graph); },
              ThrowsMessage<Error>(HasSubstr("node 'second' (Probe): tensor 'first' is used before")));
}

TEST(Graph, RemovesWhatNoOutputNeeds) {
  Graph graph = two_probes();
  graph.nodes[1].inputs[0] = graph.inputs[0];
  remove_unused(graph);
  verify(graph);
  EXPECT_EQ(graph.nodes.size(), 1U);
  EXPECT_EQ(graph.values.size(), 2U);
}

TEST(Registry, RefusesAnAttributeThatNothingRead) {
  EXPECT_THAT([] { make_op("Probe", {{"stray", 1}}); }, ThrowsMessage<Error>(HasSubstr("'stray'")));
}

TEST(Tensor, RefusesShapesPastTheLimitsBeforeAllocating) {
  EXPECT_THROW(Tensor(DType::Float32, {1LL << 40, 1LL << 40}), Error);
  EXPECT_THROW(Tensor(DType::Float32, Shape(33, 1)), Error);
  EXPECT_THROW(Tensor(DType::Float32, {-1}), Error);
}

TEST(Text, KeepsControlCharactersOffTheTerminal) {
  EXPECT_EQ(quote("a\x1b[2J\xff\xc3\xa9"), "'a\\x1b[2J\\xff\xc3\xa9'");
}

}  // namespace
}  // namespace blocq

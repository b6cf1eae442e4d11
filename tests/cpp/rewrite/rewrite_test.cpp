#include <gmock/gmock.h>

#include "base/dtype.h"
#include "import/import.h"
#include "ops/interpreter.h"
#include "partition/partition.h"
#include "rewrite/driver.h"
#include "rewrite/pattern.h"
#include "simplify/simplify.h"

namespace blocq {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Graph parse(std::string_view graph) {
  return import_onnx_text(str(R"(<ir_version: 10, opset_import: ["": 21]>)", graph));
}

std::vector<float> run(const Graph& graph, const Tensor& input) {
  const Tensor result = interpret(graph, std::vector{input}).front();
  return {result.data<float>(), result.data<float>() + result.size()};
}

Strings names(const Graph& graph) {
  Strings found;
  for (const Node& node : graph.nodes) found.push_back(node.span.name);
  return found;
}

/// -x becomes ((x - x) - x), in two nodes.
Outcome split_negation(const GraphView& graph, const Node& node) {
  if (!node.op->is("Neg")) return {};
  Patch patch(graph);
  const ValueId x = node.inputs[0];
  const ValueId zero = patch.add(node, make_op("Sub"), {x, x});
  patch.replace(node.outputs[0], patch.add(node, make_op("Sub"), {zero, x}));
  return patch;
}

TEST(Driver, NamesThePartsOfANodeWithoutTakingAName) {
  Graph graph = parse("g (float[2] x) => (float[2] y) { [n] a = Neg(x) [n_PART_0] y = Relu(a) }");
  run_pass(graph, {"test", {{"split", split_negation}}});
  EXPECT_THAT(names(graph), ElementsAre("n_PART_1", "n", "n_PART_0"));
  EXPECT_THAT(graph.nodes[0].span.sources, ElementsAre(0));
  EXPECT_THAT(run(graph, make_tensor<float>({2}, {-3, 4})), ElementsAre(3, 0));
}

TEST(Driver, NotesWhyARuleDeclinedOnce) {
  Graph graph = parse("g (float[2] x) => (float[2] y) { y = Neg(x) }");
  const Pass pass{"test", {{"picky", [](const GraphView&, const Node&) { return declined("it is ", 2); }}}};
  run_pass(graph, pass);
  run_pass(graph, pass);
  EXPECT_EQ(graph.nodes[0].reason, "it is 2");
}

TEST(Driver, NamesThePassRuleAndNodeOfAnError) {
  Graph graph = parse("g (float[2] x) => (float[2] y) { [n] y = Neg(x) }");
  const auto retype = [](const GraphView& view, const Node& node) -> Outcome {
    return substitute(view, node, node, make_op("Shape"), node.inputs);
  };
  const Pass pass{"test", {{"retype", retype}}};
  EXPECT_THAT(
      [&] { run_pass(graph, pass); },
      ThrowsMessage<Error>(HasSubstr("pass 'test': rule 'retype': node 'n' (Neg): a tensor of int64")));
}

TEST(Pattern, BacktracksThroughCommutedInputsAndRepeatedCaptures) {
  Graph graph = parse(R"(g (float[2] x, float[2] z) => (float[2] yes, float[2] no) {
    a = Add(x, z) [yes] yes = Mul(z, a)  b = Add(x, x) [no] no = Mul(z, b) })");
  const pattern::Pattern wanted = (pattern::any(0) + pattern::any(1)) * pattern::any(0);
  Strings matched;
  const auto look = [&](const GraphView& view, const Node& node) {
    if (const auto found = pattern::match(view, wanted, node))
      matched.push_back(str(node.span.name, ' ', view.name_of((*found)[0]), view.name_of((*found)[1])));
    return Outcome();
  };
  run_pass(graph, {"test", {{"look", look}}});
  EXPECT_THAT(matched, ElementsAre("yes zx"));
}

TEST(Spans, NeverChangeTheGraph) {
  Graph named = parse(R"(g (uint8[1, 2] x) => (float[1, 2] y)
    <float s = {0.5}, uint8 z = {3}, int8[2, 2] w = {1, -2, 3, 4}, int8 wz = {0}> {
    m = QLinearMatMul(x, s, z, w, s, wz, s, z) d = DequantizeLinear(m, s, z) r = Relu(d) y = Softmax(r) })");
  Graph bare = named;
  for (Node& node : bare.nodes) node.span = {};
  const Tensor input = make_tensor<std::uint8_t>({1, 2}, {9, 5});
  const std::vector<float> expected = run(named, input);
  for (Graph* graph : {&named, &bare}) {
    simplify(*graph);
    partition(*graph);
    EXPECT_EQ(run(*graph, input), expected);
  }
  EXPECT_EQ(print(named, {.spans = false}), print(bare, {.spans = false}));
  EXPECT_THAT(named.nodes[0].span.sources, ElementsAre(0, 1, 2));
}

TEST(Spans, LeaveAnLstmWithThreeOutputsComputedOnce) {
  Graph graph = parse(R"(g (float[2, 1, 1] x, float[1, 4, 1] w) => (float[] y, float[] h, float[] c) {
    y, h, c = LSTM<hidden_size = 1>(x, w, w) })");
  simplify(graph);
  partition(graph);
  ASSERT_EQ(graph.nodes.size(), 1U);
  EXPECT_EQ(graph.nodes[0].outputs, graph.outputs);
}

TEST(Driver, FusesAVeryDeepChainIntoOneNodeThatListsEverySource) {
  constexpr int kLength = 20001;
  Graph graph;
  ValueId value = graph.add_input({"x", DType::Float32, std::nullopt});
  const ValueId weight = graph.add_constant("w", make_tensor<float>({1, 1}, {2}));
  const ValueId one = graph.add_constant("one", make_scalar(1.0F));
  const OpPtr add = make_op("Add");
  for (int i = 0; i < kLength; ++i) {
    graph.sources.push_back({str(i), i == 0 ? "MatMul" : "Add"});
    value = graph.add_node(i == 0 ? make_op("MatMul") : add, {value, i == 0 ? weight : one}, {str(i), {i}})
                .outputs[0];
  }
  graph.add_output(value);
  simplify(graph);
  ASSERT_EQ(graph.nodes.size(), 1U);
  EXPECT_EQ(std::ssize(graph.nodes[0].span.sources), kLength);
  EXPECT_THAT(run(graph, make_tensor<float>({1, 1}, {3})), ElementsAre(6 + kLength - 1));
}

}  // namespace
}  // namespace blocq

#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>

#include "base/file.h"
#include "blocq/session.h"
#include "import/import.h"
#include "partition/partition.h"
#include "simplify/simplify.h"

namespace blocq {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kHeader =
    R"(<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1, "my": 1]>)";

Graph import_case(const std::filesystem::path& folder) {
  return import_onnx(read_file(folder / "model.onnx").bytes);
}

Strings span_names(const Graph& graph) {
  Strings names;
  for (const Node& node : graph.nodes) names.push_back(node.span.name);
  return names;
}

TEST(Spans, TheNodeThatYieldsTheResultKeepsTheName) {
  const Graph graph = import_onnx_text(str(kHeader, R"(
    g (float[2] x) => (float[2] y, float[2] z) { [call] y, z = my.Three(x) }
    <domain: "my", opset_import: ["": 21]> Three (x) => (b, c) { a = Neg(x) b = Abs(a) c = Exp(b) })"));
  EXPECT_THAT(span_names(graph), ElementsAre("call_PART_0", "call", "call_PART_1"));
  for (const Node& node : graph.nodes) EXPECT_THAT(node.span.sources, ElementsAre(0));
}

TEST(Spans, SourcesKeepTheFilesOrderAndItsConstantNodes) {
  const Graph graph = import_onnx_text(str(kHeader, R"(
    g (float[2] x) => (float[2] y) { [gate] y = com.microsoft.QuickGelu(a) k = Constant<value_float=2.0>() a = Mul(x, k) })"));
  EXPECT_THAT(span_names(graph), ElementsAre("#2 Mul -> a", "gate_PART_0", "gate_PART_1", "gate"));
  ASSERT_EQ(graph.sources.size(), 3);
  EXPECT_EQ(graph.sources[1].op_type, "Constant");
  EXPECT_THAT(graph.nodes[0].span.sources, ElementsAre(2));
}

TEST(Spans, NeverChangeTheGraph) {
  int cases = 0;
  for (const auto& folder : std::filesystem::directory_iterator("cases/valid")) {
    if (!folder.is_directory()) continue;
    SCOPED_TRACE(folder.path());
    Graph with = import_case(folder);
    Graph without = with;
    without.sources.clear();
    for (Node& node : without.nodes) node.span = {};
    for (auto* pass : {+[](Graph& graph) { simplify(graph); }, partition}) {
      pass(with);
      pass(without);
      EXPECT_EQ(print(with, {.spans = false}), print(without, {.spans = false}));
      for (const Node& node : with.nodes) EXPECT_FALSE(node.span.sources.empty()) << describe(node);
    }
    ++cases;
  }
  EXPECT_GT(cases, 20);
}

TEST(Spans, AnLstmWithThreeOutputsIsComputedOnce) {
  const Session session("cases/valid/lstm_three_outputs/model.onnx");
  ASSERT_EQ(session.outputs().size(), 3);
  Feeds feeds;
  for (const ValueInfo& input : session.inputs()) {
    Shape shape;
    for (const Dim& dim : input.shape.value_or(std::vector<Dim>())) shape.push_back(dim.size);
    feeds[input.name] = Tensor::zeros(input.type, shape);
  }
  const Explanation explanation = session.explain();
  const auto is_lstm = [&](const StepProfile& step) {
    return explanation.layers.at(step.layer).op == "Recurrence";
  };
  EXPECT_EQ(std::ranges::count_if(session.profile(feeds), is_lstm), 1);
}

TEST(Import, HostsCanKeepUnsupportedNodes) {
  const SharedBytes file = read_file("cases/invalid/unknown_custom_op.onnx");
  const Graph graph = import_onnx(file.bytes, {.keep_unsupported = true});
  verify(graph);
  ASSERT_EQ(graph.nodes.size(), 1);
  EXPECT_THAT(graph.nodes[0].reason, HasSubstr("SparkleNorm"));
  EXPECT_THROW(graph.nodes[0].op->evaluate(std::vector<Tensor>()), Error);
}

}  // namespace
}  // namespace blocq

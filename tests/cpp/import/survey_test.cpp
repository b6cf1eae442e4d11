#include "blocq/survey.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <string>
#include <vector>

#include "import/nodes/schemas.h"

namespace blocq {
namespace {

constexpr std::int64_t kSide = 64;

/// The graph's initializer `w`, of kSide x kSide bytes, is external.
class LentWeight {
 public:
  explicit LentWeight(const std::string& graph) {
    onnx::ModelProto model;
    parse_model_text(R"(<ir_version: 10, opset_import: ["": 21, "other": 1]>)" + graph, model);
    onnx::TensorProto& tensor = *model.mutable_graph()->add_initializer();
    tensor.set_name("w");
    tensor.set_data_type(onnx::TensorProto::UINT8);
    tensor.add_dims(kSide);
    tensor.add_dims(kSide);
    tensor.set_data_location(onnx::TensorProto::EXTERNAL);
    onnx_ = model.SerializeAsString();
  }

  Survey survey() const { return {std::as_bytes(std::span(onnx_)), {{"w", {weight_}}}, {}}; }
  void spoil() { std::ranges::fill(weight_, std::byte{0}); }

 private:
  std::string onnx_;
  std::vector<std::byte> weight_ = std::vector<std::byte>(kSide * kSide, std::byte{3});
};

const std::string kBranches = R"(g (uint8[1, 64] x, bool flag) => (int32[1, 64] y) {
    y = If(flag) <then_branch = a () => (int32[1, 64] p) { p = MatMulInteger(x, w) },
                  else_branch = b () => (int32[1, 64] q) { q = Cast <to = 6> (x) }> })";

TEST(Survey, ASessionDoesNotNeedTheLentMemory) {
  Tensor x(DType::UInt8, {1, kSide});
  std::fill_n(x.data<std::uint8_t>(), kSide, 2);
  const bool yes = true;
  for (const std::string& graph :
       {std::string("g (uint8[1, 64] x, bool flag) => (int32[1, 64] y) { y = MatMulInteger(x, w) }"),
        std::string("g (uint8[1, 64] x, bool flag) => (int32[1, 64] y) { ids = Cast <to = 7> (x)"
                    "  rows = Gather(w, ids)  sums = MatMulInteger(x, rows)  y = Flatten(sums) }"),
        kBranches}) {
    LentWeight model(graph);
    const Session session = model.survey().load();
    model.spoil();
    const std::vector<Tensor> outputs =
        session.run({{"x", x}, {"flag", Tensor::view(DType::Bool, {}, &yes)}});
    EXPECT_THAT(outputs[0].elements<std::int32_t>(), testing::Each(2 * 3 * kSide)) << graph;
  }
}

TEST(Survey, ControlFlowCountsAsTheLayersInItsBodies) {
  const NodeSurvey node = LentWeight(kBranches).survey().nodes().at(0);
  EXPECT_TRUE(node.heavy);
  EXPECT_TRUE(node.quantized);
  EXPECT_EQ(node.weight_size, kSide * kSide);
  EXPECT_EQ(node.placement, Placement::Offloaded);
}

TEST(Survey, AnUnsupportedNodeIsAnErrorOnlyForLoad) {
  const LentWeight model("g (float[1] x) => (float[1] y) { [odd] y = other.Unknown(x) }");
  EXPECT_FALSE(model.survey().nodes().at(0).supported);
  EXPECT_THAT([&] { model.survey().load(); }, testing::ThrowsMessage<Error>(testing::HasSubstr("'odd'")));
}

}  // namespace
}  // namespace blocq

// What bodies share with the graph around them, which their results do not show.
#include <gmock/gmock.h>

#include <algorithm>

#include "import/import.h"
#include "partition/partition.h"
#include "runtime/session/model.h"
#include "simplify/simplify.h"

namespace blocq {
namespace {

Model model_of(const std::string& text) {
  Graph graph = import_onnx_text(R"(<ir_version: 10, opset_import: ["" : 21, "com.microsoft": 1]> )" + text);
  simplify(graph);
  partition(graph);
  return {std::move(graph), {.threads = 1}};
}

TEST(Bodies, HoldAWeightOnce) {
  // Each graph transposes, packs and shifts the unsigned weight for itself.
  const Model model = model_of(R"(g (uint8[n, 2] x, bool flag) => (int32[] y, int32[] z)
      <uint8[2, 3] w = {1, 2, 3, 4, 5, 6}, uint8[2, 3] other = {1, 2, 3, 4, 5, 7}> {
      y = MatMulInteger(x, w)
      z = If(flag) <then_branch = t () => (int32[] a) { a = MatMulInteger(x, w) },
                    else_branch = e () => (int32[] b) {
                        c = MatMulInteger(x, w)  r = Add(x, x)  d = MatMulInteger(r, other)  b = Sub(c, d) }> })");
  const PackedWeights weights = model.program->weights();
  ASSERT_EQ(weights.size(), 4);
  EXPECT_EQ(std::ranges::count(weights, weights[0]), 3);
}

Model decoder_with_other_branch(const std::string& key) {
  return model_of(R"(g (float[1, new, 8] x, int32[1] last, int32 all, bool flag, float[1, 1, past, 8] past_k,
                        float[1, 1, past, 8] past_v) => (float[] y, float[] present_k, float[] present_v) {
      y, present_k, present_v = If(flag) <then_branch = t () => (float[] a, float[] k, float[] v) {
          a, k, v = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>(
              x, x, x, past_k, past_v, last, all) },
        else_branch = e () => (float[] x, float[] n, float[] x) { n = Neg()" +
                  key + ") }> }");
}

TEST(Bodies, ABranchAppendsToACacheThatTheOtherDoesNotRead) {
  EXPECT_THAT(decoder_with_other_branch("x").program->caches(),
              testing::ElementsAre(CachePair{4, 1}, CachePair{5, 2}));
  EXPECT_THAT(decoder_with_other_branch("past_k").program->caches(), testing::ElementsAre(CachePair{5, 2}));
}

}  // namespace
}  // namespace blocq

#include <gmock/gmock.h>

#include <numeric>

#include "base/dtype.h"
#include "import/import.h"
#include "partition/partition.h"
#include "runtime/session/model.h"
#include "simplify/simplify.h"

// What a caller may do to a call: cancel it, and give it one buffer as both input and output.
namespace blocq {
namespace {

using testing::ElementsAre;

Model model_of(const std::string& text) {
  Graph graph = import_onnx_text(R"(<ir_version: 10, opset_import: ["" : 21]> )" + text);
  simplify(graph);
  partition(graph);
  return {std::move(graph), {.threads = 2}};
}

float run_to_number(const Model& model, const Tensor& input) {
  float result = 0;
  model.program->run({&input, 1}, [&](std::size_t, DType, const Shape&) { return &result; });
  return result;
}

TEST(Cancel, StopsBeforeAnyStepAndLeavesTheModelUsable) {
  const Model model = model_of(R"(g (float[n] x) => (float y) {
      a = CumSum(x, zero) b = CumSum(a, zero) y = ReduceSum<keepdims = 0>(b) zero = Constant<value = int64 {0}>() })");
  // A new length is planned first, and a known one only run.
  for (const bool new_lengths : {true, false}) {
    int cancelled = 0;
    for (bool finished = false; !finished;) {
      const std::int64_t n = new_lengths ? 3 + cancelled : 3;
      const Tensor ones = make_tensor({n}, std::vector<float>(n, 1));
      try {
        int questions = 0;
        const CancelScope scope([&] { return questions++ == cancelled; });
        run_to_number(model, ones);
        finished = true;
      } catch (const Cancelled&) {
        ++cancelled;
      }
      EXPECT_EQ(run_to_number(model, ones), n * (n + 1) * (n + 2) / 6);
    }
    EXPECT_GE(cancelled, new_lengths ? 6 : 3);
  }
}

TEST(Cancel, StopsThePassesOfALoad) {
  Graph graph = import_onnx_text(R"(<ir_version: 10, opset_import: ["" : 21]>
      g (float x) => (float y) <float two = {2}> { a = Neg(two) b = Exp(a) y = Add(x, b) })");
  int questions = 0;
  const CancelScope scope([&] { return ++questions > 1; });
  EXPECT_THROW(simplify(graph), Cancelled);
}

TEST(Cancel, EndsALoopWhoseBodyHasNoNodes) {
  const Model model = model_of(R"(g (int64 trips) => (float y) <bool yes = {1}, float seven = {7}> {
      y = Loop(trips, yes, seven) <body = turn (int64 i, bool go, float kept) => (bool go, float kept) {}> })");
  {
    int questions = 0;
    const CancelScope outer([&] { return ++questions > 1000; });
    const CancelScope inner([] { return false; });
    EXPECT_THROW(run_to_number(model, make_scalar(std::int64_t{1} << 62)), Cancelled);
  }
  EXPECT_EQ(run_to_number(model, make_scalar(std::int64_t{2000})), 7);
}

/// Input i and output i are 4 floats each, and start at these places in one buffer that counts from 1.
std::vector<float> run_in_buffer(const Model& model, const Ints& inputs, const Ints& outputs) {
  std::vector<float> buffer(8);
  std::iota(buffer.begin(), buffer.end(), 1.0F);
  std::vector<Tensor> views;
  for (const std::int64_t start : inputs)
    views.push_back(Tensor::view(DType::Float32, {1, 4}, &buffer[start]));
  model.program->run(views, [&](std::size_t index, DType, const Shape&) { return &buffer[outputs[index]]; });
  return buffer;
}

constexpr const char* kReversal = "<float[4, 4] w = {0, 0, 0, 1, 0, 0, 1, 0, 0, 1, 0, 0, 1, 0, 0, 0}>";

TEST(InPlace, AnOutputMayLieOverAnyPartOfAnInput) {
  const Model model =
      model_of(str("g (float[1, 4] x) => (float[1, 4] y) ", kReversal, "{ r = MatMul(x, w) y = Mul(r, x) }"));
  EXPECT_THAT(run_in_buffer(model, {0}, {0}), ElementsAre(4, 6, 6, 4, 5, 6, 7, 8));
  EXPECT_THAT(run_in_buffer(model, {0}, {3}), ElementsAre(1, 2, 3, 4, 6, 6, 4, 8));
  EXPECT_THAT(run_in_buffer(model, {2}, {1}), ElementsAre(1, 18, 20, 20, 18, 6, 7, 8));
}

TEST(InPlace, AnInputOutlivesAnEarlierOutput) {
  const Model model = model_of(str("g (float[1, 4] x) => (float[1, 4] r, float[1, 4] y) ", kReversal,
                                   "{ r = MatMul(x, w) y = Sub(r, x) }"));
  EXPECT_THAT(run_in_buffer(model, {0}, {0, 4}), ElementsAre(4, 3, 2, 1, 3, 1, -1, -3));
}

TEST(InPlace, InputsMayChangePlaces) {
  const std::string signature = "g (float[1, 4] a, float[1, 4] b) => (float[1, 4] c, float[1, 4] d)";
  // In one plan, where a shape that depends on data cuts the graph in segments, and in a branch.
  for (const char* nodes : {"{ c = Identity(b) d = Identity(a) }",
                            "{ n = NonZero(a) s = Shape(n) k = Constant<value = int64[2] {2, 1}>() "
                            "to = Div(s, k) c = Reshape(b, to) d = Identity(a) }",
                            "{ m = ReduceMax(a) f = Cast<to = 9>(m) c, d = If(f) <"
                            "then_branch = t () => (float[] b, float[] a) {}, "
                            "else_branch = e () => (float[] a, float[] b) {}> }"}) {
    EXPECT_THAT(run_in_buffer(model_of(signature + nodes), {0, 4}, {0, 4}),
                ElementsAre(5, 6, 7, 8, 1, 2, 3, 4));
  }
}

TEST(InPlace, ANodeWithAShapeFromDataMayWriteOverItsInput) {
  const Model model =
      model_of(R"(g (float[1, 4] a) => (float[] c) <int64[1] back = {-1}, int64[1] end = {-9}> {
      top = ArgMax<axis = 1, keepdims = 0>(a)  c = Slice(a, top, end, back, back) })");
  EXPECT_THAT(run_in_buffer(model, {0}, {1}), ElementsAre(1, 4, 3, 2, 1, 6, 7, 8));
}

}  // namespace
}  // namespace blocq

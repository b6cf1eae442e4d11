// A decoder's attention through the public API: with a state, fed back, and with past and present in one
// buffer.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <thread>

#include "base/dtype.h"
#include "blocq/state.h"
#include "import/import.h"
#include "partition/partition.h"
#include "runtime/compiled/compiled_file.h"
#include "runtime/session/model.h"
#include "simplify/simplify.h"

namespace blocq {
namespace {

constexpr std::int64_t kHeads = 2;
constexpr std::int64_t kFeatures = 12;
constexpr std::int64_t kWidth = kHeads * kFeatures;

Session load(int threads = 1) {
  Graph graph = import_onnx_text(R"(<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
    g (float[1, new, 24] x, int32[1, total] mask, float[1, 2, past, 12] past_k, float[1, 2, past, 12] past_v)
        => (float[] y, float[] present_k, float[] present_v) {
      one = Constant<value_ints = [1]>()  wide = Cast<to = 7>(mask)  count = ReduceSum<keepdims = 0>(wide, one)
      less = Sub(count, one)  last = Cast<to = 6>(less)  size = Size(mask)  all = Cast<to = 6>(size)
      y, present_k, present_v = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2>(
          x, x, x, past_k, past_v, last, all)
    })");
  simplify(graph);
  partition(graph);
  return Session::from_bytes(write_compiled(graph), {.threads = threads});
}

float feature(std::int64_t token, std::int64_t index) {
  return std::sin(static_cast<float>(token * kWidth + index));
}

Feeds feeds_for(std::int64_t start, std::int64_t end) {
  Tensor x(DType::Float32, {1, end - start, kWidth});
  for (std::int64_t i = 0; i < x.size(); ++i) x.data<float>()[i] = feature(start, i);
  return {{"x", x}, {"mask", make_tensor({1, end}, std::vector<std::int32_t>(end, 1))}};
}

/// Checks the results for the tokens from `start` on against a plain loop.
void expect_attention(const Tensor& result, std::int64_t start) {
  for (std::int64_t i = 0; i < result.size(); ++i) {
    const std::int64_t token = start + i / kWidth;
    const std::int64_t head = i % kWidth / kFeatures * kFeatures;
    double total = 0;
    double sum = 0;
    for (std::int64_t key = 0; key <= token; ++key) {
      double score = 0;
      for (std::int64_t f = head; f < head + kFeatures; ++f) score += feature(token, f) * feature(key, f);
      const double term = std::exp(score / std::sqrt(kFeatures));
      total += term;
      sum += term * feature(key, i % kWidth);
    }
    ASSERT_NEAR(result.data<float>()[i], sum / total, 1e-5) << "token " << token;
  }
}

void talk(const Session& session) {
  State state = session.new_state();
  for (std::int64_t start = 0; const std::int64_t end : {3, 4, 5, 80, 81, 84, 140, 141}) {
    expect_attention(state.run(feeds_for(start, end)).at(0), start);
    start = end;
  }
}

TEST(Cache, StatesGrowSideBySide) {
  const Session session = load(2);
  const std::jthread other(talk, session);
  talk(session);
}

TEST(Cache, OnePlanServesEveryLength) {
  const Session session = load();
  State state = session.new_state();
  state.run(feeds_for(0, 2));
  state.run(feeds_for(2, 3));
  const std::size_t plans = session.model().program->plan_count();
  for (std::int64_t token = 3; token < 100; ++token) state.run(feeds_for(token, token + 1));
  EXPECT_EQ(plans, 2);
  EXPECT_EQ(session.model().program->plan_count(), plans);
}

/// Runs a token with each present in the memory of `targets`, and returns the result.
Tensor run_into(const Session& session, std::int64_t token, const std::array<Tensor, 2>& pasts,
                std::array<Tensor, 2> targets) {
  Tensor result(DType::Float32, {1, 1, kWidth});
  const Feeds feeds = feeds_for(token, token + 1);
  session.run_into(std::array{feeds.at("x"), feeds.at("mask"), pasts[0], pasts[1]},
                   [&](std::size_t index, DType, const Shape&) {
                     return index == 0 ? result.data() : targets.at(index - 1).data();
                   });
  return result;
}

TEST(Cache, PastAndPresentMayBeOneBuffer) {
  constexpr std::int64_t kRoom = 9;
  const Session session = load();
  std::array buffers = {Tensor::zeros(DType::Float32, {1, kHeads, kRoom, kFeatures}),
                        Tensor::zeros(DType::Float32, {1, kHeads, kRoom, kFeatures})};
  // A copy would clear what lies past the new rows.
  float& last = buffers[0].data<float>()[buffers[0].size() - 1] = 42;
  for (std::int64_t token = 0; token < kRoom - 1; ++token)
    expect_attention(run_into(session, token, buffers, buffers), token);
  EXPECT_EQ(last, 42);
}

TEST(Cache, ALongerPresentMayOverlapAnyPast) {
  const Session session = load();
  std::array memory = {Tensor(DType::Float32, {10 * kWidth}), Tensor(DType::Float32, {10 * kWidth})};
  for (std::int64_t token = 0; token < 10; ++token) {
    const auto past = [&](int i) {
      return Tensor::view(DType::Float32, {1, kHeads, token, kFeatures}, memory.at(i).data());
    };
    const std::array pasts = {past(0), past(1)};
    if (token % 2 == 1) std::swap(memory[0], memory[1]);
    expect_attention(run_into(session, token, pasts, memory), token);
  }
}

}  // namespace
}  // namespace blocq

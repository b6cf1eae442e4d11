#include <gtest/gtest.h>

#include <atomic>
#include <random>
#include <thread>

#include "base/dtype.h"
#include "import/import.h"
#include "partition/partition.h"
#include "runtime/plan/plan_cache.h"
#include "runtime/session/model.h"
#include "runtime/step/packed_weight.h"
#include "simplify/simplify.h"

// What overlapping calls share: the plan cache, the weights' forms and the pools. The thread sanitizer runs
// these too.
namespace blocq {
namespace {

void on_threads(int count, FunctionRef<void(int)> work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
}

TEST(Arena, NeverOverlapsLiveBuffersAndReusesDeadOnes) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<Lifetime> buffers;
  std::size_t total = 0;
  for (int step = 0; step < 300; ++step) {
    buffers.push_back({random() % 4 * 1001, step, step + static_cast<int>(random() % 6)});
    total += buffers.back().bytes;
  }
  for (const int threads : {1, 2}) {
    const ArenaLayout layout = lay_out_arena(buffers, threads);
    for (std::size_t a = 0; a < buffers.size(); ++a) {
      EXPECT_LE(layout.offsets[a] + buffers[a].bytes, layout.bytes);
      for (std::size_t b = a + 1; b < buffers.size() && buffers[b].first_step <= buffers[a].last_step; ++b) {
        EXPECT_TRUE(layout.offsets[a] + buffers[a].bytes <= layout.offsets[b] ||
                    layout.offsets[b] + buffers[b].bytes <= layout.offsets[a]);
      }
    }
    EXPECT_LT(layout.bytes, total / 10);
  }
}

TEST(PlanCache, DropsTheLeastRecentlyUsed) {
  PlanCache cache;
  int made = 0;
  const auto ask = [&](std::int64_t size) {
    cache.get(std::vector{placeholder(DType::UInt8, {size})}, [&]() -> std::shared_ptr<const Plan> {
      auto plan = std::make_shared<Plan>();
      plan->input_shapes = {{size}};
      plan->planned_for.resize(1);
      plan->input_elements.resize(1);
      ++made;
      return plan;
    });
    return std::exchange(made, 0);
  };
  for (std::int64_t size = 1; std::cmp_less_equal(size, PlanCache::kCapacity); ++size)
    EXPECT_EQ(ask(size), 1);
  EXPECT_EQ(ask(1), 0);
  EXPECT_EQ(ask(1000), 1);
  EXPECT_EQ(ask(1), 0);
  EXPECT_EQ(ask(2), 1);
}

TEST(PackedWeight, DerivesEachFormOnceAndForgetsFailures) {
  PackedWeight weight(make_scalar(1.0F), std::nullopt);
  EXPECT_THROW(weight.form<int>({}, "0", []() -> int { fail("no memory"); }), Error);
  std::atomic<int> made = 0;
  on_threads(8, [&](int thread) {
    const int form = thread % 2;
    EXPECT_EQ(*weight.form<int>({}, str(form),
                                [&] {
                                  ++made;
                                  return form;
                                }),
              form);
  });
  EXPECT_EQ(made, 2);
}

TEST(PackedWeight, IsRebuiltOnlyWhenNothingReadsItAnyMore) {
  const auto make = [] { return make_tensor<std::int8_t>({1, 3}, {1, 2, 3}); };
  const Packing packing{Layout::parse("NC2c", kDenseAxes), {1, 3}};
  PackedWeight weight(pack(make(), packing.layout), packing);
  std::atomic<int> rebuilt = 0;
  Tensor reader = weight.stored();
  weight.hand_over([&] {
    ++rebuilt;
    return make();
  });
  EXPECT_EQ(weight.stored().data(), reader.data());
  EXPECT_EQ(rebuilt, 0);
  reader = {};
  on_threads(4, [&](int /*thread*/) {
    EXPECT_EQ(integers_of(weight.stored()), (Ints{1, 2, 3, 0}));
    EXPECT_EQ(integers_of(weight.logical()), (Ints{1, 2, 3}));
  });
  EXPECT_GT(rebuilt, 0);
}

TEST(Pool, LendsAnObjectToOneCallerAtATime) {
  Pool<int> pool;
  std::atomic<int> made = 0;
  on_threads(4, [&](int thread) {
    for (int i = 0; i < 1000; ++i) {
      const auto lease = pool.take([&] { return std::make_unique<int>(++made); });
      *lease = thread;
      std::this_thread::yield();
      ASSERT_EQ(*lease, thread);
    }
  });
  EXPECT_LE(made, 4);
}

TEST(Program, ServesManyThreadsOverMoreShapesThanItCaches) {
  Graph graph = import_onnx_text(R"(<ir_version: 10, opset_import: ["" : 21]>
      sums (uint8[n, 4] x) => (int32[n, 2] y, int64[2, ?] positive) <int8[4, 2] w = {1, -1, 2, -2, 3, -3, 4, -4}> {
        y = MatMulInteger(x, w)
        found = NonZero(y)
        positive = Abs(found)
      })");
  simplify(graph);
  partition(graph);
  const Model model(std::move(graph), {.threads = 1});
  on_threads(8, [&](int thread) {
    for (std::int64_t call = 0; call < 150; ++call) {
      const std::int64_t rows = (call * 7 + thread) % 100 + 1;
      const Tensor x = make_tensor({rows, 4}, std::vector<std::uint8_t>(rows * 4, thread + 1));
      std::vector<Tensor> outputs(2);
      model.program->run({&x, 1}, [&](std::size_t index, DType type, const Shape& shape) {
        return (outputs[index] = Tensor(type, shape)).data();
      });
      for (std::int64_t i = 0; i < 2 * rows; ++i)
        ASSERT_EQ(integer_at(outputs[0], i), (i % 2 == 0 ? 10 : -10) * (thread + 1));
      ASSERT_EQ(outputs[1].shape(), (Shape{2, 2 * rows}));
    }
  });
}

}  // namespace
}  // namespace blocq

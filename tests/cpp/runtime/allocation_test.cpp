#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>
#include <random>
#include <set>

#include "base/dtype.h"
#include "base/text.h"
#include "import/import.h"
#include "ops/interpreter.h"
#include "partition/partition.h"
#include "runtime/micro/microkernel.h"
#include "runtime/session/feeds.h"
#include "runtime/session/model.h"
#include "simplify/simplify.h"

// The sanitizers bring allocation functions of their own.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define BLOCQ_SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define BLOCQ_SANITIZED
#endif
#endif

namespace {
std::atomic<std::int64_t> allocations = 0;
std::atomic<std::int64_t> failing_allocation = -1;
}  // namespace

#ifndef BLOCQ_SANITIZED
// A tensor's memory comes from elsewhere, but what owns it comes from here.
void* operator new(std::size_t size) {
  if (allocations++ == failing_allocation) throw std::bad_alloc();
  if (void* memory = std::malloc(size + 1)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }
#endif

namespace blocq {
namespace {

/// The weights are inputs, for with_random_weights() to fill in.
constexpr const char* kSmallNetwork = R"(<ir_version: 10, opset_import: ["" : 21]>
    network (float[2, 3, 16, 16] x, int8[16, 3, 3, 3] w1, int8[16, 1, 3, 3] w2, int8[16, 16, 3, 3] w3,
             int8[32, 10] w4) => (float[2, 10] y)
    <float s = {0.0625}, uint8 z = {100}, float sw = {0.001953125}, int8 zw = {0}> {
      q = QuantizeLinear(x, s, z)
      a = QLinearConv(q, s, z, w1, sw, zw, s, z)
      b = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(a)
      c = QLinearConv<group = 16, pads = [1, 1, 1, 1]>(b, s, z, w2, sw, zw, s, z)
      d = QLinearConv<pads = [1, 1, 1, 1]>(c, s, z, w3, sw, zw, s, z)
      joined = Concat<axis = 1>(b, d)
      real = DequantizeLinear(joined, s, z)
      largest = GlobalMaxPool(real)
      pooled = QuantizeLinear(largest, s, z)
      flat = Flatten(pooled)
      stored = QLinearMatMul(flat, s, z, w4, sw, zw, s, z)
      logits = DequantizeLinear(stored, s, z)
      y = Softmax(logits)
    })";

Graph with_random_weights(Graph graph, std::mt19937& random) {
  for (; graph.inputs.size() > 1; graph.inputs.pop_back()) {
    Value& weight = graph.values[graph.inputs.back()];
    Shape shape;
    for (const Dim& dim : *weight.shape) shape.push_back(dim.size);
    weight.constant = Tensor(DType::Int8, shape);
    std::generate_n(weight.constant.data<std::uint8_t>(), weight.constant.size(), std::ref(random));
  }
  return graph;
}

TEST(Program, AllocatesNothingInAWarmCall) {
#ifdef BLOCQ_SANITIZED
  GTEST_SKIP() << "allocations are not counted under a sanitizer";
#endif
  std::mt19937 random(1);
  Graph graph = with_random_weights(import_onnx_text(kSmallNetwork), random);
  Tensor x(DType::Float32, {2, 3, 16, 16});
  std::generate_n(x.data<float>(), x.size(), [&] { return static_cast<float>(random() % 64) / 8 - 4; });
  // The scales are powers of two, so the model as it is written leaves no room for other roundings.
  const Tensor expected = interpret(graph, {&x, 1})[0];
  ASSERT_GT(std::set(expected.data<float>(), expected.data<float>() + 20).size(), 15);
  simplify(graph);
  partition(graph);

  for (const int threads : {1, 2}) {
    // Only Blocq's own kernels, since oneDNN allocates.
    const Model model(graph, {.threads = threads, .require_offload = true},
                      std::string(own::best_microkernel(cpu_features(Isa::Native)).name));
    std::vector<float> y(20);
    const auto into_y = [&](std::size_t, DType, const Shape&) -> void* { return y.data(); };
    const OutputAllocator allocate = into_y;
    const auto count_call = [&] {
      const std::int64_t before = allocations;
      check_inputs(model.inputs, {&x, 1});
      model.program->run({&x, 1}, allocate, nullptr);
      return allocations - before;
    };
    EXPECT_GT(count_call(), 0);
    EXPECT_EQ(count_call(), 0);
    for (std::size_t i = 0; i < y.size(); ++i) EXPECT_FLOAT_EQ(y[i], expected.data<float>()[i]);
  }
}

TEST(Program, AllocatesNothingInARecurrence) {
#ifdef BLOCQ_SANITIZED
  GTEST_SKIP() << "allocations are not counted under a sanitizer";
#endif
  std::mt19937 random(1);
  Graph graph = with_random_weights(import_onnx_text(R"(
      <ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
      layer (float[9, 2, 8] x, int8[2, 8, 256] w, int8[2, 64, 256] r) => (float[9, 2, 2, 64] y)
      <float[2] s = {0.002, 0.001}, int8[2] z = {0, 3}> {
        y = com.microsoft.DynamicQuantizeLSTM<direction = "bidirectional">(x, w, r, , , , , , s, z, s, z)
      })"),
                                    random);
  Tensor x(DType::Float32, {9, 2, 8});
  std::generate_n(x.data<float>(), x.size(), [&] { return static_cast<float>(random() % 64) / 8 - 4; });
  simplify(graph);
  partition(graph);

  for (const int threads : {1, 2}) {
    const Model model(graph, {.threads = threads, .require_offload = true},
                      std::string(own::best_microkernel(cpu_features(Isa::Native)).name));
    Tensor y(DType::Float32, {9, 2, 2, 64});
    const auto into_y = [&](std::size_t, DType, const Shape&) -> void* { return y.data(); };
    model.program->run({&x, 1}, into_y, nullptr);
    const std::int64_t before = allocations;
    model.program->run({&x, 1}, into_y, nullptr);
    EXPECT_EQ(allocations - before, 0);
  }
}

/// Returns how many it failed. Throws if the call after one goes wrong.
std::int64_t fail_each_allocation_of_a_plan() {
  Graph graph = import_onnx_text(R"(<ir_version: 10, opset_import: ["" : 21]>
      sums (float[n, 16, 3, 3] x) => (float[n, 16, 1, 1] y) <int64[4] size = {16, 16, 3, 3}> {
        w = ConstantOfShape<value = float[1] {2}>(size)
        y = Conv(x, w)
      })");
  simplify(graph);
  partition(graph);
  const Model model(std::move(graph), {.threads = 1, .isa = Isa::Avx2});
  // Each turn has a new shape, which neither Blocq nor oneDNN has cached, and fails one allocation later.
  std::int64_t batch = 1;
  for (bool reached = true; reached; ++batch) {
    const Tensor x = make_tensor({batch, 16, 3, 3}, std::vector<float>(batch * 144, 1));
    std::vector<float> y(batch * 16);
    const auto call = [&] {
      model.program->run({&x, 1}, [&](std::size_t, DType, const Shape&) -> void* { return y.data(); });
    };
    failing_allocation = allocations + batch - 1;
    try {
      call();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    }
    reached = failing_allocation.exchange(-1) < allocations;
    std::ranges::fill(y, 0);
    call();
    if (y != std::vector<float>(batch * 16, 288)) fail("a wrong result after allocation ", batch);
  }
  return batch;
}

TEST(Program, IsUsableAfterAnyAllocationFailsWhileItPlans) {
#ifdef BLOCQ_SANITIZED
  GTEST_SKIP() << "allocations cannot be made to fail under a sanitizer";
#endif
  // A new process can still cap the instruction set, which makes oneDNN allocate alike on every CPU.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(std::_Exit(fail_each_allocation_of_a_plan() > 20 ? 0 : 1), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace blocq

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

#include "base/dtype.h"
#include "base/text.h"
#include "import/import.h"
#include "partition/partition.h"
#include "runtime/feeds.h"
#include "runtime/model.h"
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

Graph small_network() {
  Graph graph = import_onnx_text(R"(<ir_version: 10, opset_import: ["" : 21]>
      network (float[2, 3, 16, 16] x) => (float[2, 10] y)
      <float s = {0.5}, uint8 z = {100}, int8 zw = {0}, int64[4] stem = {16, 3, 3, 3}, int64[4] deep = {16, 1, 3, 3},
       int64[4] wide = {16, 16, 3, 3}, int64[2] head = {32, 10}> {
        w1 = ConstantOfShape<value = int8[1] {1}>(stem)
        w2 = ConstantOfShape<value = int8[1] {2}>(deep)
        w3 = ConstantOfShape<value = int8[1] {-1}>(wide)
        w4 = ConstantOfShape<value = int8[1] {3}>(head)
        q = QuantizeLinear(x, s, z)
        a = QLinearConv(q, s, z, w1, s, zw, s, z)
        b = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(a)
        c = QLinearConv<group = 16, pads = [1, 1, 1, 1]>(b, s, z, w2, s, zw, s, z)
        d = QLinearConv<pads = [1, 1, 1, 1]>(c, s, z, w3, s, zw, s, z)
        joined = Concat<axis = 1>(b, d)
        real = DequantizeLinear(joined, s, z)
        mean = GlobalAveragePool(real)
        pooled = QuantizeLinear(mean, s, z)
        flat = Flatten(pooled)
        stored = QLinearMatMul(flat, s, z, w4, s, zw, s, z)
        logits = DequantizeLinear(stored, s, z)
        y = Softmax(logits)
      })");
  simplify(graph);
  partition(graph);
  return graph;
}

TEST(Program, AllocatesNothingInAWarmCall) {
#ifdef BLOCQ_SANITIZED
  GTEST_SKIP() << "allocations are not counted under a sanitizer";
#endif
  for (const int threads : {1, 2}) {
    const Model model(small_network(), {.threads = threads});
    const Tensor x = Tensor::zeros(DType::Float32, {2, 3, 16, 16});
    for (const NodeFacts& facts : model.program->plan({x.shape()})) {
      if (facts.macs > 0 && !facts.kernel.starts_with("blocq:"))
        GTEST_SKIP() << "on this CPU a layer runs in " << facts.kernel << ", and oneDNN allocates";
    }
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
    EXPECT_FLOAT_EQ(y[0], 0.1F);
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

#include "integration/harness.h"

#include <gtest/gtest.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>

#include "base/memory.h"
#include "integration/contract.h"
#include "integration/exact_bytes.h"
#include "runtime/session/cpu.h"

namespace blocq::test {
namespace {

/// Far from zero as a byte, an integer or a float.
constexpr std::uint8_t kLargeGarbage = 0x7f;
/// A NaN as a float, which shows even if it is multiplied by zero.
constexpr std::uint8_t kNanGarbage = 0xff;

std::string variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value ? value : "";
}

/// When seeds are chosen, each case is named before it runs, so that a crash shows which it was.
void log(const std::string& text) {
  if (!variable("BLOCQ_TEST_SEEDS").empty()) std::fputs((text + '\n').c_str(), stderr);
}

class InstructionSet final : public testing::Environment {
  void SetUp() override {
    const Isa isa = test_options().isa;
    fill_new_memory_with(kLargeGarbage);
    if (isa != Isa::Native && foresee_target(isa).isa != isa) {
      // CTest goes by the status. Words that it looked for could come from one test, and hide another's
      // failure.
      constexpr int kSkipped = 77;
      std::fputs(str("skipped: this CPU lacks ", to_string(isa), '\n').c_str(), stderr);
      std::_Exit(kSkipped);
    }
    use_target(detect_target(isa));
  }
};

const auto* const instruction_set = testing::AddGlobalTestEnvironment(new InstructionSet);

Tensor guarded(DType type, const Shape& shape) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t bytes = element_count(shape) * element_size(type);
  const std::size_t usable = round_up(bytes, page);
  void* pages = mmap(nullptr, usable + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED || mprotect(pages, usable, PROT_READ | PROT_WRITE) != 0) fail("cannot map memory");
  std::memset(pages, 0xa5, usable);
  return Tensor::view(
      type, shape, static_cast<std::byte*>(pages) + usable - bytes,
      std::shared_ptr<void>(pages, [size = usable + page](void* start) { munmap(start, size); }));
}

std::vector<Tensor> run_once(const Model& model, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> outputs(model.portable.outputs.size());
  model.program->run(inputs, [&](std::size_t index, DType type, const Shape& shape) {
    outputs[index] = guarded(type, shape);
    return outputs[index].data();
  });
  return outputs;
}

/// Other elements, of which a trace in a later call's result would show.
Tensor spoiled(const Tensor& input) {
  Tensor other(input.type(), input.shape());
  if (input.type() == DType::Float32) {
    std::fill_n(other.data<float>(), other.size(), std::numeric_limits<float>::quiet_NaN());
  } else {
    std::memset(other.data(), kLargeGarbage, other.byte_size());
  }
  return other;
}

}  // namespace

Options test_options() {
  const std::string isa = variable("BLOCQ_TEST_ISA");
  return {.threads = 1, .isa = isa.empty() ? Isa::Native : parse_isa(isa)};
}

bool short_run() { return !variable("BLOCQ_TEST_SHORT").empty(); }

Options any_threads(Random& random) {
  Options options = test_options();
  options.threads = random.pick({1, 1, 1, 1, 2, 2, 3, 4, 7, 16, 56});
  return options;
}

// glibc fills new memory with the complement of the low byte, and takes 0 to mean off.
bool fill_new_memory_with(std::uint8_t byte) {
  return mallopt(M_PERTURB, 0x1ff ^ byte) == 1;  // NOLINT(concurrency-mt-unsafe)
}

void for_each_seed(int count, FunctionRef<void(Random&)> body) {
  const std::string range = variable("BLOCQ_TEST_SEEDS");
  const int first = range.empty() ? 1 : std::stoi(range);
  const int usual = short_run() ? divide_up(count, 12) : count;
  const int last = range.empty() ? usual : std::stoi(range.substr(range.find('-') + 1));
  for (int seed = first; seed <= last && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(str("BLOCQ_TEST_SEEDS=", seed));
    log(str("seed ", seed));
    Random random(seed);
    EXPECT_NO_THROW(body(random));
  }
}

std::vector<Tensor> run_guarded(const Model& model, const std::vector<Tensor>& feeds) {
  std::vector<Tensor> inputs;
  for (const Tensor& feed : feeds) {
    std::memcpy(inputs.emplace_back(guarded(feed.type(), feed.shape())).data(), feed.data(),
                feed.byte_size());
  }
  std::vector<Tensor> outputs = run_once(model, inputs);

  std::vector<Tensor> others = inputs;
  // Scales and zero points stay valid.
  for (Tensor& other : others) other = other.shape().size() > 1 ? spoiled(other) : other;
  run_once(model, others);
  const std::vector<Tensor> again = run_once(model, inputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    EXPECT_EQ(std::memcmp(again[i].data(), outputs[i].data(), outputs[i].byte_size()), 0)
        << "output " << i << " depends on what an earlier call left behind";
  }
  return outputs;
}

NodeFacts contraction_facts(const Model& model, const std::vector<Tensor>& feeds) {
  std::vector<Shape> shapes;
  shapes.reserve(feeds.size());
  for (const Tensor& feed : feeds) shapes.push_back(feed.shape());
  const std::vector<NodeFacts> facts = model.program->plan(shapes);
  for (std::size_t i = 0; i < facts.size(); ++i) {
    if (model.program->graph().nodes[i].op->is_contraction()) return facts[i];
  }
  fail("the model has no contraction");
}

void expect_right_result(const Model& model, const Problem& problem, const Sums& sums) {
  const std::vector<Tensor> feeds = problem.feeds();
  const std::vector<Tensor> outputs = run_guarded(model, feeds);
  ASSERT_EQ(contract_violation(problem, sums, outputs), "");
  if (problem.quantized() && model.target.isa >= Isa::Avx2 && !contraction_facts(model, feeds).on_fallback) {
    EXPECT_EQ(bytes_of(outputs), exact_bytes(problem, sums));
  }
  const Graph saved = model.portable_with_weights();
  const Node& node = saved.nodes[0];
  if (const Tensor* weight = saved.constant(node.inputs[kWeight])) {
    EXPECT_EQ(bytes_of({node.as<Contraction>()->logical_weight(*weight)}),
              bytes_of({problem.inputs[kWeight]}));
  }
}

void expect_contract(const Problem& problem, Options options) {
  fill_new_memory_with(problem.quantized() ? kLargeGarbage : kNanGarbage);
  const Sums sums = problem.sums();
  const std::vector<Tensor> feeds = problem.feeds();
  for (const Int8Kernels kernels : {Int8Kernels::Auto, Int8Kernels::Dnnl}) {
    if (kernels == Int8Kernels::Dnnl && !problem.quantized()) continue;
    options.int8_kernels = kernels;
    const Model model(problem.graph(), options);
    const std::string kernel = contraction_facts(model, feeds).kernel;
    const std::string description =
        str(kernel, " on ", options.threads, " threads, data ", problem.data_shape, ", weight ",
            problem.weight_shape, '\n', print(model.program->graph()));
    log(description);
    SCOPED_TRACE(description);
    expect_right_result(model, problem, sums);
    EXPECT_NE(kernel, "");
    EXPECT_FALSE(kernel.starts_with("portable:"));
    // oneDNN has fast kernels for every layer only on x86.
    if (model.target.architecture == Target::Architecture::X86) {
      EXPECT_EQ(kernel.find("ref"), std::string::npos);
    }
  }
}

}  // namespace blocq::test

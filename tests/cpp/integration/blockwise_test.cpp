// Block-quantized dense layers, on every candidate that takes them, against a plain loop over the unpacked
// codes.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/dtype.h"
#include "integration/harness.h"
#include "ops/blockwise/dense.h"
#include "ops/blockwise/source.h"
#include "ops/support/cast.h"
#include "runtime/plan/candidates.h"
#include "runtime/session/cpu.h"

namespace blocq::test {
namespace {

struct BlockProblem {
  BlockProblem(Random& random, bool rounds) : rounds_data(rounds) {
    source.bits = random.pick({2, 4, 4, 8});
    source.block_size = random.pick({4, 16, 24, 32, 32, 48, 64, 128, 600});
    source.inputs = random.near_block(short_run() ? 220 : 700);
    source.outputs = random.near_block(short_run() ? 70 : 300);
    const std::int64_t rows =
        random.one_in(3) ? 1 : random.between(2, short_run() || !random.one_in(6) ? 14 : 150);
    const std::int64_t highest = (1 << source.bits) - 1;
    // The largest codes times the largest steps are what a sum in 16 bits must hold.
    const bool extreme = random.one_in(4);
    codes.resize(source.outputs * source.inputs);
    for (std::uint8_t& code : codes)
      code = static_cast<std::uint8_t>(extreme ? highest : random.between(0, highest));
    source.read_codes = [this](std::int64_t output, std::uint8_t* row) {
      std::copy_n(&codes[output * source.inputs], source.inputs, row);
    };
    const Shape blocks = {source.outputs, source.blocks()};
    const DType scale_type = random.pick({DType::Float32, DType::Float16, DType::BFloat16});
    source.scales =
        cast(cast(random.reals(blocks, extreme ? 0.01F : -0.1F, 0.1F), scale_type), DType::Float32);
    const std::int64_t zero_points = random.between(0, 2);
    if (zero_points > 0) source.zero_points = random.reals(blocks, 0, static_cast<float>(highest) * 0.9F);
    if (zero_points == 1) source.zero_points = cast(cast(source.zero_points, DType::UInt8), DType::Float32);
    if (zero_points == 0 && source.bits == 4 && !rounds && random.one_in(2))
      source.codebook = random.pick({BlockFormat::Codebook::Fp4, BlockFormat::Codebook::Nf4});
    const float sign = random.pick({-1.0F, 1.0F});
    data = random.reals({rows, source.inputs}, extreme ? sign : -3, extreme ? sign : 3);
    if (random.one_in(4))
      std::fill_n(data.data<float>(), std::min(source.block_size, source.inputs - 1), 0.0F);
    if (random.one_in(2)) bias = random.reals({source.outputs}, -1, 1);
    if (random.one_in(2)) residual = random.reals({rows, source.outputs}, -1, 1);
  }

  std::vector<Tensor> feeds() const {
    return residual.defined() ? std::vector{data, residual} : std::vector{data};
  }

  Graph graph() const {
    const auto [format, stored] = pack(source);
    Graph graph;
    std::vector<ValueId> inputs(kFirstEpilogueOperand, kNoValue);
    inputs[kData] = graph.add_input({"data", DType::Float32});
    inputs[kWeight] = graph.add_constant("weight", stored);
    if (bias.defined()) inputs[kBias] = graph.add_constant("bias", bias);
    BlockDenseParams params{format, rounds_data};
    if (residual.defined()) {
      inputs.push_back(graph.add_input({"residual", DType::Float32}));
      params.epilogue.steps = {Combine()};
    }
    Node& node = graph.add_node(std::make_shared<FusedBlockDense>(params), inputs, {"layer"});
    node.region = 0;
    graph.add_output(node.outputs[0]);
    return graph;
  }

  /// In float64, and for rounded data also in the float32 operations that docs/numerics.md gives.
  std::pair<double, float> expected(std::int64_t row, std::int64_t output) const {
    float sequence = bias.defined() ? bias.data<float>()[output] : 0;
    double exact = sequence;
    for (std::int64_t first = 0; first < source.inputs; first += source.block_size) {
      const std::int64_t count = std::min(source.block_size, source.inputs - first);
      const std::int64_t block = output * source.blocks() + first / source.block_size;
      const float* values = data.data<float>() + row * source.inputs + first;
      const std::uint8_t* own = &codes[output * source.inputs + first];
      const float scale = source.scales.data<float>()[block];
      const double zero_point =
          source.zero_points.defined() ? source.zero_points.data<float>()[block] : 1 << (source.bits - 1);
      const bool integers = source.codebook == BlockFormat::Codebook::Integers;
      const float* table = values_of(source.codebook).data();
      float largest = 0;
      for (std::int64_t i = 0; i < count; ++i) largest = std::max(largest, std::abs(values[i]));
      const float step = rounds_data ? largest / 127 : 1;
      double sum = 0;
      for (std::int64_t i = 0; i < count && largest > 0; ++i) {
        const float steps = rounds_data ? std::nearbyint(values[i] * (127 / largest)) : values[i];
        sum += steps * (integers ? own[i] - zero_point : table[own[i]]);
      }
      exact += sum * step * scale;
      sequence = std::fma(static_cast<float>(sum), step * scale, sequence);
    }
    const float addend = residual.defined() ? residual.data<float>()[row * source.outputs + output] : 0;
    return {exact + addend, sequence + addend};
  }

  bool rounds_data;
  BlockSource source;
  std::vector<std::uint8_t> codes;
  Tensor data;
  Tensor bias;
  Tensor residual;
};

std::vector<std::string> candidates_for(bool rounds_data) {
  std::vector<std::string> names = {"portable"};
  for (const auto& candidate : all_candidates()) {
    const std::string name = candidate->name();
    const bool takes = name == "dnnl:blockwise" ||
                       (name.starts_with("blocq:blockwise") && name.ends_with("float") != rounds_data);
    if (takes && candidate->runs_on(detect_target(test_options().isa))) names.push_back(name);
  }
  return names;
}

void check(Random& random, bool rounds_data) {
  const BlockProblem problem(random, rounds_data);
  std::vector<double> exact;
  Floats sequence;
  for (std::int64_t i = 0; i < problem.data.shape()[0] * problem.source.outputs; ++i)
    std::tie(exact.emplace_back(), sequence.emplace_back()) =
        problem.expected(i / problem.source.outputs, i % problem.source.outputs);
  const auto [lowest, highest] = std::ranges::minmax(exact);
  const double tolerance = 1e-5 * std::max({-lowest, highest, 1.0});
  // Float32 holds a block's raw sum exactly up to this size.
  const bool is_fixed = rounds_data && problem.source.block_size <= 512;

  const Graph graph = problem.graph();
  for (const std::string& name : candidates_for(rounds_data)) {
    const Model model(graph, any_threads(random), name);
    const std::string kernel = contraction_facts(model, problem.feeds()).kernel;
    SCOPED_TRACE(
        str(name, " on ", model.threads, " threads, data ", problem.data.shape(), '\n', print(graph)));
    EXPECT_THAT(kernel, testing::StartsWith(name == "dnnl:blockwise" ? "gemm:" : name));
    const Tensor result = run_guarded(model, problem.feeds())[0];
    for (std::int64_t i = 0; i < result.size(); ++i) {
      const float value = result.data<float>()[i];
      if (!(std::abs(value - exact[i]) <= tolerance) || (is_fixed && value != sequence[i]))
        FAIL() << "element " << i << " is " << value << ", not " << exact[i] << " or " << sequence[i];
    }
  }
}

TEST(Blockwise, RoundedDataHoldsTheContract) {
  for_each_seed(96, [](Random& random) { check(random, true); });
}

TEST(Blockwise, FloatDataHoldsTheContract) {
  for_each_seed(60, [](Random& random) { check(random, false); });
}

TEST(Blockwise, EachCpuGetsItsOwnMicrokernel) {
  Random random(1);
  const BlockProblem problem(random, true);
  const Isa isa = detect_target(test_options().isa).isa;
  const std::string micro = isa >= Isa::Avx512CoreVnni ? "avx512_vnni"
                            : isa == Isa::Avx512Core   ? "avx512"
                            : isa == Isa::Avx2Vnni     ? "avx_vnni"
                            : isa == Isa::Avx2         ? "avx2"
                                                       : "plain";
  EXPECT_EQ(contraction_facts(Model(problem.graph(), test_options()), problem.feeds()).kernel,
            "blocq:blockwise:" + micro);
}

}  // namespace
}  // namespace blocq::test

// Precision::Fast. A product of two bfloat16 numbers is exact in float32, so a layer must hold the usual
// contract for its rounded operands.
#include <gtest/gtest.h>

#include <cmath>

#include "integration/harness.h"
#include "runtime/report/report.h"

namespace blocq::test {
namespace {

bool cpu_has_bfloat16() {
#ifdef __x86_64__
  const Isa cap = test_options().isa;
  return cap == Isa::Native ? __builtin_cpu_supports("avx512bf16") != 0 : cap == Isa::Avx512CoreAmx;
#else
  return false;
#endif
}

/// To eight significant bits, with ties to even.
Tensor rounded(const Tensor& operand) {
  Tensor result = operand.clone();
  for (std::int64_t i = 0; i < result.size(); ++i) {
    int exponent = 0;
    const float fraction = std::frexp(result.data<float>()[i], &exponent);
    result.data<float>()[i] = std::ldexp(std::nearbyint(fraction * 256), exponent - 8);
  }
  return result;
}

void draw_floats(Problem& problem, Random& random, bool with_operands = true) {
  problem.common = {};
  problem.inputs = std::vector<Tensor>(kFirstEpilogueOperand);
  problem.run_time_inputs.clear();
  problem.constant_operands.clear();
  problem.dyadic = false;
  problem.draw_operands(random, {DType::Float32, DType::Float32});
  problem.draw_epilogue(random, with_operands);
}

/// Checks the result in the arithmetic that the explanation names, and returns that.
template <class Layer>
std::string check(const Layer& problem, Random& random, Precision precision = Precision::Fast) {
  constexpr std::uint8_t kNan = 0xff;
  fill_new_memory_with(kNan);
  Options options = any_threads(random);
  options.precision = precision;
  const Model model(problem.graph(), options);
  const NodeFacts facts = contraction_facts(model, problem.feeds());
  const std::string arithmetic = explain_graph(model.program->graph(), {&facts, 1}).layers[0].arithmetic;
  SCOPED_TRACE(str(facts.kernel, " in ", arithmetic, " on ", options.threads, " threads, data ",
                   problem.data_shape, ", weight ", problem.weight_shape, '\n',
                   print(model.program->graph())));
  Layer multiplied = problem;
  if (arithmetic == "bfloat16") {
    for (const std::size_t operand : {kData, kWeight})
      multiplied.inputs[operand] = rounded(problem.inputs[operand]);
  }
  expect_right_result(model, problem, multiplied.sums());
  return arithmetic;
}

TEST(FastPrecision, UsualLayersUseBfloat16WhereTheCpuHasIt) {
  Random random(1);
  const auto arithmetic_of = [&](auto problem, Precision precision = Precision::Fast) {
    draw_floats(problem, random, /*with_operands=*/false);
    return check(problem, random, precision);
  };
  DenseProblem merged = DenseProblem::sized(9, 40, 48);
  merged.output_widths = {16, 16, 16};
  ConvProblem transposed = ConvProblem::square(16, 16, 4, 2, 2);
  transposed.transposed = true;
  transposed.window.output_padding = {0, 0};

  const std::string fast = cpu_has_bfloat16() ? "bfloat16" : "float32";
  EXPECT_EQ(arithmetic_of(ConvProblem::square(32, 16, 5, 3)), fast);
  EXPECT_EQ(arithmetic_of(ConvProblem::square(3, 16, 9, 7, 2)), fast);
  EXPECT_EQ(arithmetic_of(ConvProblem::square(40, 24, 6, 1, 2)), fast);
  EXPECT_EQ(arithmetic_of(DenseProblem::sized(17, 67, 40)), fast);
  EXPECT_EQ(arithmetic_of(merged), fast);
  EXPECT_EQ(arithmetic_of(transposed), fast);
  EXPECT_EQ(arithmetic_of(MatMulProblem::sized({2, 9, 45}, {2, 45, 48})), fast);

  EXPECT_EQ(arithmetic_of(ConvProblem::square(16, 16, 5, 3, 1, 16)), "float32");
  EXPECT_EQ(arithmetic_of(MatMulProblem::sized({1, 45}, {45, 48})), "float32");
  EXPECT_EQ(arithmetic_of(DenseProblem::sized(17, 67, 40), Precision::Strict), "float32");
}

TEST(FastPrecision, RandomLayersHoldTheContract) {
  if (!cpu_has_bfloat16()) GTEST_SKIP() << "this CPU lacks bfloat16";
  for_each_seed(100, [](Random& random) {
    const auto draw_and_check = [&](auto problem) {
      draw_floats(problem, random);
      check(problem, random);
    };
    const std::int64_t most = short_run() ? 70 : 200;
    const auto size = [&] { return random.near_block(most); };
    const std::int64_t depth = size();
    const std::int64_t rows = random.near_block(most / 2);
    const std::int64_t columns = size();
    const std::int64_t groups = random.pick({1, 1, 2});
    const std::int64_t kernel = random.between(1, 3);
    const std::int64_t stride = random.between(1, 2);
    draw_and_check(ConvProblem::random(random));
    draw_and_check(ConvProblem::square(groups * depth, groups * columns, random.between(1, most / 15), kernel,
                                       stride, groups));
    draw_and_check(DenseProblem::sized(rows, depth, columns));
    draw_and_check(MatMulProblem::sized({2, rows, depth}, {2, depth, columns}));
  });
}

}  // namespace
}  // namespace blocq::test

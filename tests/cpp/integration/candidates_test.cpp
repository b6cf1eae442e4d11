#include <gmock/gmock.h>

#include <algorithm>

#include "integration/harness.h"
#include "runtime/plan/candidates.h"
#include "runtime/session/cpu.h"

// Every candidate that this CPU can run is forced in turn, and gets the same problems.
namespace blocq::test {
namespace {

/// Layers of the kinds that some candidate specializes in, and any other.
std::unique_ptr<Problem> draw_layer(Random& random) {
  const std::int64_t side = random.between(3, short_run() ? 5 : 11);
  const std::int64_t outputs = random.pick({7, 16, 40, 64, 83});
  switch (random.between(0, 4)) {
    case 0:
      return std::make_unique<DenseProblem>(DenseProblem::sized(side, random.pick({5, 32, 67, 80}), outputs));
    case 1:
      return std::make_unique<ConvProblem>(ConvProblem::square(random.pick({16, 32}), outputs, side, 3));
    case 2:
      return std::make_unique<ConvProblem>(
          ConvProblem::square(outputs, outputs, side, random.pick({3, 3, 5}), random.between(1, 2), outputs));
    case 3:
      return std::make_unique<ConvProblem>(ConvProblem::square(
          2 * random.pick({3, 16}), 2 * outputs, side, random.between(1, 4), random.between(1, 2), 2));
    default:
      return std::make_unique<DenseProblem>(DenseProblem::sized(side * side, random.between(1, 40), outputs));
  }
}

std::unique_ptr<Problem> draw_float_conv_along_one_axis(Random& random) {
  while (true) {
    ConvProblem problem = ConvProblem::random(random);
    if (problem.data_shape.size() == 3 && !problem.quantized()) return std::make_unique<ConvProblem>(problem);
  }
}

std::unique_ptr<Problem> draw_problem(Random& random, bool along_one_axis) {
  if (along_one_axis) return draw_float_conv_along_one_axis(random);
  if (random.one_in(6)) return std::make_unique<MatMulProblem>(MatMulProblem::random(random));
  std::unique_ptr<Problem> problem = draw_layer(random);
  problem->draw_operands(random, OperandRecipe::random(random));
  problem->common.integer_result = problem->quantized() && random.one_in(4);
  if (problem->common.integer_result) return problem;
  problem->draw_epilogue(random, false);
  if (random.one_in(2)) {
    // The epilogue that kernels apply in their registers.
    problem->common.epilogue = {.output = {{random.byte_type(), random.real(0.02F, 0.06F), 90}}};
  }
  return problem;
}

std::vector<std::string> candidates_of_this_cpu() {
  std::vector<std::string> names;
  for (const auto& candidate : all_candidates()) {
    // Attention and block-quantized layers are no Problem, and bfloat16 gives other sums. Each has a test of
    // its own.
    const std::string name = candidate->name();
    if (name == "blocq:attention" || name == "dnnl:bfloat16" || name.find("blockwise") != std::string::npos)
      continue;
    if (candidate->runs_on(detect_target(test_options().isa))) names.push_back(name);
  }
  return names;
}

class ForcedCandidate : public testing::TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(, ForcedCandidate, testing::ValuesIn(candidates_of_this_cpu()),
                         [](const auto& info) {
                           std::string name = info.param;
                           std::ranges::replace_if(name, [](char c) { return c == ':' || c == '+'; }, '_');
                           return name;
                         });

TEST_P(ForcedCandidate, GivesTheRightResult) {
  const bool own = GetParam().starts_with("blocq:");
  const int wanted = short_run() ? 2 : 25;
  int taken = 0;
  for (int seed = 1; taken < wanted && seed <= 100 * wanted && !HasFailure(); ++seed) {
    Random random(seed);
    const std::unique_ptr<Problem> problem = draw_problem(random, GetParam() == "blocq:conv1d:float");
    Options options = test_options();
    options.threads = short_run() ? 1 : random.pick({1, 2, 3});
    const Model model(problem->graph(), options, GetParam());
    const std::string kernel = contraction_facts(model, problem->feeds()).kernel;
    if (kernel.starts_with("portable:") != (GetParam() == "portable")) continue;
    ++taken;

    SCOPED_TRACE(str(kernel, " with seed ", seed, '\n', print(model.program->graph())));
    EXPECT_TRUE(own ? kernel == GetParam() : !kernel.starts_with("blocq:"));
    expect_right_result(model, *problem, problem->sums());
  }
  EXPECT_EQ(taken, wanted);
}

std::string default_kernel(Problem&& problem) {
  Random random(1);
  problem.common.integer_result = true;
  problem.draw_operands(random, {});
  return contraction_facts(Model(problem.graph(), test_options()), problem.feeds()).kernel;
}

TEST(Candidates, EachCpuGetsItsOwnMicrokernel) {
  const Isa isa = detect_target(test_options().isa).isa;
  const std::string small = default_kernel(DenseProblem::sized(8, 24, 40));
  const std::string depthwise = default_kernel(ConvProblem::square(32, 32, 5, 5, 1, 32));
  const std::string large = default_kernel(DenseProblem::sized(32, 128, 64));
  const auto in_onednn = testing::Not(testing::ContainsRegex("^(blocq|portable):"));
  if (isa < Isa::Avx2) {
    EXPECT_THAT((std::array{small, depthwise, large}), testing::Each(in_onednn));
    return;
  }
  const auto own = testing::MatchesRegex(isa >= Isa::Avx512CoreVnni ? "blocq:.*:avx512_vnni"
                                         : isa == Isa::Avx2Vnni     ? "blocq:.*:avx_vnni"
                                         : isa == Isa::Avx512Core   ? "blocq:.*:avx512"
                                                                    : "blocq:.*:avx2");
  EXPECT_THAT(small, own);
  EXPECT_THAT(depthwise, own);
  if (isa == Isa::Avx512CoreAmx) {
    EXPECT_THAT(large, testing::AllOf(in_onednn, testing::HasSubstr("amx")));
  } else {
    EXPECT_THAT(large, own);
  }
}

}  // namespace
}  // namespace blocq::test

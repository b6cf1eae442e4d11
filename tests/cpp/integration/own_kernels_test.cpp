#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "base/dtype.h"
#include "integration/contract.h"
#include "integration/harness.h"
#include "runtime/micro/microkernel.h"

// Cases aimed at Blocq's own kernels, which the small random ones reach too seldom.
namespace blocq::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

const own::Microkernel& microkernel() { return own::best_microkernel(cpu_features(test_options().isa)); }

/// Checks the contract on this CPU's microkernel, also where oneDNN would be preferred, and returns the
/// kernel's name.
std::string checked_kernel(const Problem& problem, int threads = 1, const char* dense_layout = "auto",
                           std::string_view forced = microkernel().name) {
  Options options = test_options();
  options.threads = threads;
  options.dense_layout = dense_layout;
  options.require_offload = true;
  const Model model(problem.graph(), options, std::string(forced));
  const NodeFacts facts = contraction_facts(model, problem.feeds());
  EXPECT_EQ(contract_violation(problem, problem.sums(), run_guarded(model, problem.feeds())), "")
      << facts.kernel << " on " << threads << " threads, data " << to_string(problem.data_shape)
      << ", weight " << to_string(problem.weight_shape) << '\n'
      << print(model.program->graph());
  return facts.kernel + ' ' + facts.kernel_layout;
}

OperandRecipe quantized_recipe(Random& random) {
  OperandRecipe recipe;
  do {
    recipe = OperandRecipe::random(random);
  } while (recipe.data_type == DType::Float32);
  return recipe;
}

/// Half the time, one of the two epilogues that kernels apply in their registers.
void draw_usual_epilogue(Problem& problem, Random& random) {
  problem.draw_epilogue(random, false);
  if (random.one_in(2)) return;
  Epilogue& epilogue = problem.common.epilogue;
  epilogue.steps.clear();
  epilogue.output = {random.byte_type(), random.real(0.02F, 0.06F),
                     static_cast<std::int32_t>(random.between(0, 127))};
  if (!random.one_in(3)) return;
  epilogue.steps = {RoundTrip{{DType::UInt8, 0.03F, 121}},
                    Combine{Combine::Kind::Add, {{DType::UInt8, 0.02F, 77}}}};
  problem.inputs.push_back(random.bytes(DType::UInt8, problem.sums().shape));
}

/// Every weight is `weight`, and every input 255 or 0, with the sums themselves as the result.
ConvProblem uniform_conv(std::int64_t channels, std::int64_t pixels, int weight, Fill data = Fill::Highest) {
  Random random(1);
  ConvProblem problem = ConvProblem::square(channels, 64, pixels, 3);
  problem.common.integer_result = true;
  problem.draw_operands(random, {.data = data});
  std::fill_n(problem.inputs[kWeight].data<std::int8_t>(), problem.inputs[kWeight].size(), weight);
  return problem;
}

/// Each element is within `spread` of `centre`, but for one in `rarity`, which is anywhere.
template <class T>
void scatter(Tensor& tensor, Random& random, std::int64_t centre, std::int64_t spread, std::int64_t rarity) {
  const IntegerRange range = range_of(tensor.type());
  std::generate_n(tensor.data<T>(), tensor.size(), [&] {
    const std::int64_t reach = random.one_in(rarity) ? 255 : spread;
    return static_cast<T>(std::clamp(centre + random.between(-reach, reach), range.lowest, range.highest));
  });
}

class OwnKernels : public testing::Test {
 protected:
  void SetUp() override {
    if (&microkernel() == &own::kPortable) GTEST_SKIP() << "no vector microkernel runs below AVX2";
  }

  bool vnni_ = microkernel().has(own::Arithmetic::Quads);
};

TEST_F(OwnKernels, WinogradHoldsTheContract) {
  std::set<std::string> kernels;
  for_each_seed(24, [&](Random& random) {
    ConvProblem problem = ConvProblem::square(random.pick({48, 64, 80}), random.pick({59, 64, 100}), 1, 3);
    const std::int64_t side = short_run() ? 8 : 20;
    problem.data_shape = {random.between(1, 2), problem.data_shape[1], random.between(side - 4, side),
                          random.between(side - 4, side)};
    for (std::int64_t& pad : problem.window.pads) pad = random.pick({1, 1, 0, 2, 4});
    problem.draw_operands(random, quantized_recipe(random));
    draw_usual_epilogue(problem, random);
    kernels.insert(checked_kernel(problem, random.pick({1, 2, 3})));
  });
  if (!short_run()) {
    EXPECT_THAT(kernels, Contains(HasSubstr("winograd4x4")));
  }
}

TEST_F(OwnKernels, WinogradStopsAtTheBoundOfItsResult) {
  if (short_run()) GTEST_SKIP() << "too large for an emulator";
  // 128 x 9 x 255 x 114 is just below 2^25, and with 115 just above.
  for (const int sign : {1, -1}) {
    EXPECT_THAT(checked_kernel(uniform_conv(128, 20, sign * 114)), HasSubstr("winograd4x4"));
    EXPECT_THAT(checked_kernel(uniform_conv(128, 20, sign * 115)), Not(HasSubstr("winograd4x4")));
  }
  if (vnni_) return;
  // 1840 x 9 x 255 x 127 is just below 2^29.
  for (const std::int64_t channels : {1840, 1856}) {
    const std::string kernel = checked_kernel(uniform_conv(channels, 6, 127));
    EXPECT_EQ(kernel.find("winograd2x2") != std::string::npos, channels == 1840) << kernel;
  }
}

TEST_F(OwnKernels, WinogradStopsAtTheBoundOfItsWeights) {
  // The transform multiplies a constant filter by 144, and 144 x 227 is the last to fit int16.
  for (const int centred : {227, 228}) {
    ConvProblem problem = uniform_conv(64, short_run() ? 8 : 20, 127);
    problem.inputs[kWeightZeroPoint] = make_scalar(static_cast<std::int8_t>(127 - centred));
    const std::string kernel = checked_kernel(problem);
    if (!short_run()) {
      EXPECT_EQ(kernel.find("winograd4x4") != std::string::npos, centred == 227) << kernel;
    }
  }
}

TEST_F(OwnKernels, WinogradTakesTheDataThatItsTransformMagnifiesMost) {
  // Black and white in the signs of a row of the transform, (0, 4, -4, -1, 1, 0), repeated from tile to tile.
  ConvProblem problem = uniform_conv(64, short_run() ? 8 : 20, 127);
  const std::int64_t side = problem.data_shape[2];
  for (const int phase : {0, 1, 2, 3}) {
    auto* data = problem.inputs[kData].data<std::uint8_t>();
    for (std::int64_t i = 0; i < problem.inputs[kData].size(); ++i) {
      data[i] = ((i % side + phase) % 4 < 2) == ((i / side + phase) % 4 < 2) ? 255 : 0;
    }
    const std::string winograd = str("blocq:winograd4x4:", microkernel().name);
    EXPECT_THAT(checked_kernel(problem, 1, "auto", winograd), testing::StartsWith(winograd));
  }
}

TEST_F(OwnKernels, PairsAreSplitExactlyWhereTheyCouldSaturate) {
  Random random(1);
  // Neither depth is whole bursts, which would be bounded instead.
  DenseProblem problem = DenseProblem::sized(7, 260, 32);
  problem.common.integer_result = true;
  for (const auto& [first, second] :
       {std::pair{64, 64}, {64, 65}, {127, 2}, {-64, -64}, {-64, -65}, {-128, -128}, {127, 127}}) {
    problem.draw_operands(random, {.data = Fill::Highest, .weight = Fill::Near});
    for (const std::int64_t at : {0, 2 * 260 + 6, 31 * 260 + 258}) {
      problem.inputs[kWeight].data<std::int8_t>()[at] = static_cast<std::int8_t>(first);
      problem.inputs[kWeight].data<std::int8_t>()[at + 1] = static_cast<std::int8_t>(second);
    }
    EXPECT_THAT(checked_kernel(problem), HasSubstr(vnni_ ? "direct:" : "direct+split"));
  }
  problem = DenseProblem::sized(64, 260, 64);
  problem.draw_operands(random, {.data = Fill::Extremes, .weight = Fill::Extremes});
  EXPECT_THAT(checked_kernel(problem), HasSubstr(vnni_ ? "direct:" : "direct+widen"));
}

TEST_F(OwnKernels, BoundedSumsHoldTheContractAtAnySpread) {
  if (vnni_) GTEST_SKIP() << "VNNI has no 16-bit sums";
  std::set<std::string> kernels;
  for_each_seed(150, [&](Random& random) {
    const auto check = [&](Problem& problem, const char* layout) {
      problem.draw_operands(random,
                            {.data_zero_point = random.one_in(2),
                             .weight_zero_point = random.one_in(4) ? OperandRecipe::ZeroPoint::PerChannel
                                                                   : OperandRecipe::ZeroPoint::None});
      const std::int64_t centre = problem.inputs[kDataZeroPoint].defined() ? random.between(0, 255) : 0;
      scatter<std::uint8_t>(problem.inputs[kData], random, centre, random.pick({0, 8, 30, 60, 120}),
                            random.pick({20, 200, 5000}));
      scatter<std::int8_t>(problem.inputs[kWeight], random, random.pick({0, 0, -60, 60}),
                           random.pick({1, 20, 70, 128}), 500);
      problem.common.integer_result = random.one_in(2);
      if (!problem.common.integer_result) draw_usual_epilogue(problem, random);
      kernels.insert(checked_kernel(problem, random.pick({1, 2, 3}), layout));
    };
    const std::int64_t outputs = random.pick({64, 72, 100, 144});
    if (random.one_in(2)) {
      const std::int64_t rows =
          short_run() || random.one_in(2) ? random.between(1, 14) : random.between(15, 300);
      DenseProblem dense = DenseProblem::sized(rows, 16 * random.pick({1, 2, 5, 33}), outputs);
      return check(dense, random.pick({"auto", "CN16n4c"}));
    }
    const std::int64_t groups = random.pick({1, 1, 2});
    ConvProblem conv = ConvProblem::square(groups * random.pick({16, 48}), groups * outputs,
                                           random.between(3, short_run() ? 5 : 14), random.pick({1, 3}),
                                           random.pick({1, 2}), groups);
    check(conv, "auto");
  });
  EXPECT_THAT(kernels, Contains(HasSubstr("direct+bound")));
}

TEST_F(OwnKernels, BoundedSumsHoldWhereTheBoundIsReached) {
  if (vnni_) GTEST_SKIP() << "VNNI has no 16-bit sums";
  if (short_run()) GTEST_SKIP() << "too large for an emulator";
  // Cauchy-Schwarz is an equality if data and weights are parallel. Each tile of 6 rows has one size of data,
  // so every limit lies between two tiles. Centred data changes sign in turns, which keeps its centre at 128.
  constexpr std::int64_t kDepth = 96;
  Random random(1);
  for (const bool centred : {false, true}) {
    const auto sign = [&](std::int64_t i) { return centred && i % kDepth / 4 % 2 == 1 ? -1 : 1; };
    for (const int weight : {1, 16, 17, 45, 127, -127, -128}) {
      // The pairs of the data that are not at its centre: one in each burst, or all.
      for (const std::int64_t every : {8, 1}) {
        DenseProblem problem = DenseProblem::sized(std::int64_t{6} * 256, kDepth, 64);
        problem.common.integer_result = true;
        problem.draw_operands(random, {.data_zero_point = centred});
        if (centred) problem.inputs[kDataZeroPoint] = make_scalar(std::uint8_t{128});
        for (std::int64_t i = 0; i < problem.inputs[kData].size(); ++i) {
          const std::int64_t size = i / 2 % every == 0 ? i / (6 * kDepth) : 0;
          problem.inputs[kData].data<std::uint8_t>()[i] =
              std::clamp<std::int64_t>(centred ? 128 + sign(i) * size / 2 : size, 0, 255);
        }
        for (std::int64_t i = 0; i < problem.inputs[kWeight].size(); ++i)
          problem.inputs[kWeight].data<std::int8_t>()[i] =
              i / 2 % every == 0 ? std::min(sign(i) * weight, 127) : 0;
        EXPECT_THAT(checked_kernel(problem), HasSubstr("direct+bound")) << weight;
      }
    }
  }
}

TEST_F(OwnKernels, DenseReadsBothBlockedLayoutsAsStored) {
  Random random(1);
  DenseProblem problem = DenseProblem::sized(13, 70, 83);
  problem.draw_operands(random, {.weight = Fill::Moderate, .data_zero_point = true});
  for (const char* layout : {"NC16n4c", "CN16n4c"})
    EXPECT_THAT(checked_kernel(problem, 1, layout), testing::EndsWith(layout));
}

TEST_F(OwnKernels, EveryTileSizeHoldsTheContract) {
  for_each_seed(150, [](Random& random) {
    DenseProblem problem = DenseProblem::sized(
        random.pick<std::int64_t>({random.between(1, 14), random.between(100, 600)}) / (short_run() ? 8 : 1) +
            1,
        random.between(1, 40),
        random.pick<std::int64_t>({random.between(1, 150), 16 * random.between(1, 6)}));
    problem.draw_operands(random, quantized_recipe(random));
    draw_usual_epilogue(problem, random);
    checked_kernel(problem, random.pick({1, 2, 3}));
  });
}

TEST_F(OwnKernels, DepthwiseHoldsTheContract) {
  std::set<std::string> kernels;
  for_each_seed(120, [&](Random& random) {
    const std::int64_t channels = random.pick({2, 16, 24, 33, 64, 72, 144});
    ConvProblem problem =
        ConvProblem::square(channels, channels, 1, random.pick({3, 3, 3, 1, 2, 5}), 1, channels);
    problem.data_shape = {random.between(1, 2), channels, random.between(5, 12),
                          random.between(5, short_run() ? 9 : 40)};
    problem.window.strides = {random.pick({1, 1, 1, 2, 4}), random.pick({1, 1, 2, 2, 3})};
    for (std::int64_t& pad : problem.window.pads) pad = random.pick({1, 1, 0, 2, 6});
    problem.draw_operands(random, quantized_recipe(random));
    draw_usual_epilogue(problem, random);
    kernels.insert(checked_kernel(problem, random.pick({1, 2, 3})));
  });
  EXPECT_THAT(kernels, Contains(HasSubstr("blocq:depthwise:")));
  if (!short_run()) {
    EXPECT_THAT(kernels, Contains(HasSubstr("blocq:depthwise3x3:")));
  }
}

TEST_F(OwnKernels, ResNetSizedLayersAreExact) {
  if (short_run()) GTEST_SKIP() << "too large for an emulator";
  Random random(1);
  for (ConvProblem problem :
       {ConvProblem::square(3, 64, 224, 7, 2), ConvProblem::square(64, 64, 56, 3),
        ConvProblem::square(256, 256, 14, 3), ConvProblem::square(512, 512, 7, 3),
        ConvProblem::square(128, 256, 28, 3, 2), ConvProblem::square(1024, 512, 14, 1, 2)}) {
    problem.common.integer_result = true;
    problem.draw_operands(random, {.data_zero_point = true});
    EXPECT_THAT(checked_kernel(problem, 2), testing::StartsWith("blocq:"));
  }
}

}  // namespace
}  // namespace blocq::test

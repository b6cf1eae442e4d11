#include <gtest/gtest.h>

#include <cmath>
#include <thread>

#include "base/dtype.h"
#include "base/memory.h"
#include "integration/contract.h"
#include "integration/harness.h"
#include "runtime/session/cpu.h"

namespace blocq::test {
namespace {

using ZeroPoint = OperandRecipe::ZeroPoint;

/// Every product is as large as it can be, and the sums pass 2^24.
void expect_exact_extreme_sums(Problem& problem) {
  Random random(1);
  problem.common.integer_result = true;
  problem.draw_operands(random, {.data = Fill::Highest, .weight = Fill::Highest});
  expect_contract(problem);
  problem.draw_operands(
      random, {DType::Int8, DType::UInt8, Fill::Extremes, Fill::Lowest, true, ZeroPoint::PerChannel});
  expect_contract(problem);
}

TEST(Conv, HoldsTheContract) {
  for_each_seed(250, [](Random& random) {
    const ConvProblem problem = ConvProblem::random(random);
    expect_contract(problem, any_threads(random));
  });
}

// Kernels cut these into blocks and share them among threads, which small layers never ask of them.
TEST(Conv, LargerLayersHoldTheContract) {
  if (short_run()) GTEST_SKIP() << "too slow for an emulator";
  for_each_seed(12, [](Random& random) {
    const std::int64_t kernel = random.pick({1, 1, 3, 3, 5});
    const bool depthwise = kernel > 1 && random.one_in(3);
    const std::int64_t pixels = random.pick({7, 14, 19, 28, 56});
    const auto channels = [&] {
      const std::int64_t count = random.between(1, (depthwise ? 4000 : 5000 / kernel) / pixels);
      return random.one_in(3) ? count : round_up(count, 16);
    };
    const std::int64_t in = channels();
    ConvProblem problem = ConvProblem::square(in, depthwise ? in : channels(), pixels, kernel,
                                              random.pick({1, 1, 2}), depthwise ? in : 1);
    problem.draw_all(random);
    expect_contract(problem, any_threads(random));
  });
}

// Wide results of little depth, which oneDNN computes in strips.
TEST(Strips, HoldTheContract) {
  int in_strips = 0;
  const auto check = [&](Problem&& problem, Random& random) {
    OperandRecipe recipe{.weight = Fill::Moderate, .data_zero_point = random.one_in(2)};
    if (has_fast_int8(detect_target(test_options().isa))) recipe.weight = Fill::Uniform;
    problem.draw_all(random, recipe);
    Options options = test_options();
    options.threads = short_run() ? 1 : random.pick({1, 2});
    options.int8_kernels = Int8Kernels::Dnnl;
    const Model model(problem.graph(), options);
    const std::string kernel = contraction_facts(model, problem.feeds()).kernel;
    SCOPED_TRACE(str(kernel, ", data ", problem.data_shape, ", weight ", problem.weight_shape));
    in_strips += int{kernel.find("+strips") != std::string::npos};
    expect_right_result(model, problem, problem.sums());
  };
  for_each_seed(8, [&](Random& random) {
    const std::int64_t sums = short_run() ? 80'000 : 160'000;
    const std::int64_t outputs = random.pick({32, 48, 100});
    const std::int64_t stride = random.between(1, 2);
    const std::int64_t groups = random.pick({1, 1, 2, static_cast<int>(outputs)});
    const std::int64_t batch = random.between(1, 3);
    const auto side =
        static_cast<std::int64_t>(std::sqrt(divide_up(sums, outputs * batch))) + random.between(1, 5);
    ConvProblem conv = ConvProblem::square(groups == outputs ? outputs : 4 * groups, outputs, side * stride,
                                           random.pick({1, 3}), stride, groups);
    conv.data_shape[0] = batch;
    check(std::move(conv), random);
    check(DenseProblem::sized(sums / outputs + random.between(1, 99), random.between(1, short_run() ? 8 : 70),
                              outputs),
          random);
  });
  EXPECT_GT(in_strips, 0);
}

TEST(Dense, HoldsTheContract) {
  for_each_seed(120, [](Random& random) {
    const DenseProblem problem = DenseProblem::random(random);
    Options options = any_threads(random);
    options.dense_layout =
        random.pick({"auto", "auto", "auto", "NC", "CN", "NC16n4c", "CN16n4c", "NC3c5n2c"});
    expect_contract(problem, options);
  });
}

TEST(MatMul, HoldsTheContract) {
  for_each_seed(100, [](Random& random) {
    const MatMulProblem problem = MatMulProblem::random(random);
    expect_contract(problem, any_threads(random));
  });
}

TEST(Conv, SumsPastFloatPrecisionAreExact) {
  ConvProblem channels = ConvProblem::square(131, 5, 4, 3);
  expect_exact_extreme_sums(channels);
  ConvProblem taps = ConvProblem::square(2, 2, 25, 25, 12, 2);
  expect_exact_extreme_sums(taps);
  ConvProblem transposed = ConvProblem::square(301, 3, 3, 3, 2);
  transposed.transposed = true;
  transposed.window.output_padding = {1, 0};
  expect_exact_extreme_sums(transposed);
}

TEST(Dense, SumsPastFloatPrecisionAreExact) {
  DenseProblem problem = DenseProblem::sized(3, short_run() ? 1015 : 33001, 5);
  expect_exact_extreme_sums(problem);
}

TEST(MatMul, SumsPastFloatPrecisionAreExact) {
  MatMulProblem problem = MatMulProblem::sized({2, 3, 2051}, {2, 2051, 5});
  expect_exact_extreme_sums(problem);
}

TEST(Conv, ZeroPointCancelsLargeRawSums) {
  for (const std::int64_t kernel : {1, 3}) {
    for (const Fill weight : {Fill::Highest, Fill::Near}) {
      Random random(kernel);
      ConvProblem problem = ConvProblem::square(kernel == 1 ? 2305 : 257, 17, 3, kernel);
      problem.inputs[kDataZeroPoint] = make_scalar<std::uint8_t>(251);
      // Weights near 61 need no splitting on any CPU.
      problem.draw_operands(random, {.data = Fill::Near});
      problem.inputs[kWeight] = random.bytes(DType::Int8, problem.weight_shape, weight, 61);
      problem.inputs[kWeightScale] = make_scalar(1.0F);
      expect_contract(problem);
    }
  }
}

TEST(Conv, AvoidsWhatOneDnnGetsWrong) {
  ConvProblem strided_bytes = ConvProblem::square(1, 3, 2, 1, 2);
  ConvProblem flat_volume;
  flat_volume.data_shape = {1, 1, 1, 1, 5};
  flat_volume.weight_shape = {1, 1, 3, 3, 3};
  flat_volume.window = {.strides = {1, 1, 1}, .dilations = {1, 1, 1}, .pads = Ints(6, 1)};
  ConvProblem thin_volume;
  thin_volume.data_shape = {1, 1, 1, 4, 1};
  thin_volume.weight_shape = {1, 1, 5, 5, 5};
  thin_volume.window = {.strides = {1, 1, 1}, .dilations = {1, 1, 1}, .pads = Ints(6, 2)};
  ConvProblem windows_in_padding;
  windows_in_padding.data_shape = {1, 3, 5, 2, 2};
  windows_in_padding.weight_shape = {16, 3, 3, 3, 2};
  windows_in_padding.window = {.strides = {3, 4, 2}, .dilations = {1, 1, 3}, .pads = {0, 5, 1, 5, 1, 1}};
  Random random(1);
  for (const bool zero_point : {false, true}) {
    for (ConvProblem* problem : {&strided_bytes, &flat_volume, &thin_volume, &windows_in_padding}) {
      problem->draw_operands(random, {.weight = Fill::Moderate, .data_zero_point = zero_point});
      expect_contract(*problem);
    }
  }
}

TEST(Conv, OnePlanPerShapeSharesTheWeights) {
  Random random(1);
  ConvProblem problem = ConvProblem::square(32, 96, 1, 3);
  for (const DType type : {DType::Float32, DType::Int8}) {
    problem.draw_operands(random, {type, type});
    const Model model(problem.graph(), test_options());
    for (const std::int64_t pixels : {7, 2, short_run() ? 3 : 28, 7}) {
      problem.data_shape = {1, 32, pixels, pixels};
      problem.inputs[kData] = type == DType::Float32 ? random.reals(problem.data_shape, -1, 1)
                                                     : random.bytes(type, problem.data_shape);
      SCOPED_TRACE(pixels);
      expect_right_result(model, problem, problem.sums());
    }
  }
}

TEST(Conv, OverlappingCallsKeepTheirOwnScalesAndZeroPoints) {
  Random random(1);
  ConvProblem first = ConvProblem::square(16, 16, 6, 3);
  first.draw_operands(random, {.data_zero_point = true});
  first.inputs[kDataScale] = make_scalar(0.5F);
  first.run_time_inputs = {kDataScale, kDataZeroPoint};
  ConvProblem second = first;
  second.inputs[kDataScale] = make_scalar(3.0F);
  second.inputs[kDataZeroPoint] = make_scalar<std::uint8_t>(7);

  Options options = test_options();
  options.int8_kernels = Int8Kernels::Dnnl;
  const Model model(first.graph(), options);
  const auto repeat = [&](const ConvProblem* problem) {
    const Sums sums = problem->sums();
    for (int i = 0; i < (short_run() ? 2 : 100); ++i) {
      ASSERT_EQ(contract_violation(*problem, sums, run_guarded(model, problem->feeds())), "");
    }
  };
  const std::jthread other(repeat, &second);
  repeat(&first);
}

TEST(Dense, KeepsItsOutputShapeUnderEveryLayout) {
  Random random(1);
  for (const DType type : {DType::Float32, DType::Int8}) {
    DenseProblem problem = DenseProblem::sized(128, 10, 17);
    problem.draw_operands(random, {type, type});
    const Sums sums = problem.sums();
    for (const char* layout : {"NC", "CN", "NC8c", "NC8n", "CN16n4c"}) {
      for (const bool offloaded : {true, false}) {
        SCOPED_TRACE(str(type, ' ', layout, offloaded ? " offloaded" : " on the fallback"));
        Options options = test_options();
        options.dense_layout = layout;
        const Model model(problem.graph(offloaded), options);
        const Node& node = model.portable.nodes[0];
        EXPECT_EQ(model.portable.constant(node.inputs[kWeight])->shape(),
                  Layout::parse(layout, kDenseAxes).stored_shape({17, 10}));
        const std::vector<Tensor> outputs = run_guarded(model, problem.feeds());
        EXPECT_EQ(outputs[0].shape(), (Shape{128, 17}));
        EXPECT_EQ(contract_violation(problem, sums, outputs), "");
      }
    }
  }
}

TEST(Harness, FillsNewMemoryWithGarbage) {
  if (!fill_new_memory_with(0x7f)) GTEST_SKIP() << "a sanitizer has replaced the heap";
  for (const std::int64_t size : {5000, 3 << 20}) {
    const Tensor tensor(DType::UInt8, {size});
    EXPECT_EQ(tensor.data<std::uint8_t>()[size / 2], 0x7f);
  }
}

TEST(Contract, IsBrokenByOneStepOrOneUnit) {
  DenseProblem problem = DenseProblem::sized(1, 1, 1);
  problem.inputs[kData] = make_tensor<std::uint8_t>({1, 1}, {5});
  problem.inputs[kWeight] = make_tensor<std::int8_t>({1, 1}, {1});
  const auto holds = [&]<class T>(T value) {
    return contract_violation(problem, problem.sums(), {make_tensor<T>({1, 1}, {value})}).empty();
  };
  EXPECT_TRUE(holds(5.0F));
  EXPECT_FALSE(holds(5.00005F));
  problem.dyadic = true;
  problem.common.epilogue.output = {DType::UInt8, 2, 1};
  EXPECT_TRUE(holds(std::uint8_t{3}));
  EXPECT_FALSE(holds(std::uint8_t{4}));
  problem.common = {.integer_result = true};
  EXPECT_TRUE(holds(5));
  EXPECT_FALSE(holds(6));
}

}  // namespace
}  // namespace blocq::test

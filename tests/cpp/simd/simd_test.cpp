#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>
#include <random>
#include <vector>

#include "base/dtype.h"
#include "simd/activation.h"
#include "simd/convert.h"
#include "simd/elementwise.h"
#include "simd/gemm.h"
#include "simd/quantize.h"
#include "simd/rows.h"
#include "simd/transpose.h"

namespace blocq {
namespace {

using Values = std::vector<float>;
using Kind = Activation::Kind;

/// Runs a test on each instruction set that this CPU has, by hiding the better ones.
class Simd : public testing::TestWithParam<std::int64_t> {
 protected:
  void SetUp() override {
    if ((hwy::SupportedTargets() & GetParam()) == 0) GTEST_SKIP() << "This CPU lacks the instruction set.";
    hwy::DisableTargets(GetParam() - 1);
  }
  void TearDown() override { hwy::DisableTargets(0); }

  Values random_values(std::int64_t count, float deviation = 1) {
    std::normal_distribution<float> normal(0, deviation);
    Values values(count);
    for (float& value : values) value = normal(random_);
    return values;
  }

 private:
  std::mt19937 random_{1};
};

INSTANTIATE_TEST_SUITE_P(, Simd, testing::Values(HWY_AVX3, HWY_AVX2, HWY_STATIC_TARGET),
                         [](const auto& info) { return hwy::TargetName(info.param); });

/// Every magnitude, a fine grid where the functions bend, and the values that are not numbers.
Values probes() {
  Values values = {0, HUGE_VALF, -HUGE_VALF, NAN};
  for (std::uint32_t bits = 1; bits < 0x7F800000; bits += 0x100001) {
    values.push_back(std::bit_cast<float>(bits));
    values.push_back(-values.back());
  }
  for (int i = -4000; i <= 4000; ++i) values.push_back(static_cast<float>(i) / 400);
  return values;
}

/// Within 1e-6 of the result, or of `floor(x)` where that is larger; and the same at any position.
void expect_function(
    const std::function<void(const float*, float*, std::int64_t)>& routine, double (*exact)(double),
    double (*floor)(double) = [](double) { return 1e-30; }) {
  const Values inputs = probes();
  Values outputs(inputs.size());
  routine(inputs.data(), outputs.data(), std::ssize(inputs));
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto expected = static_cast<float>(exact(inputs[i]));
    if (std::isnan(expected)) {
      ASSERT_TRUE(std::isnan(outputs[i])) << "at " << inputs[i];
      continue;
    }
    const double tolerance =
        std::isinf(expected) ? 0 : 1e-6 * std::max<double>(std::abs(expected), floor(inputs[i]));
    ASSERT_TRUE(outputs[i] == expected || std::abs(outputs[i] - expected) <= tolerance)
        << outputs[i] << " is not " << expected << " at " << inputs[i];
    float alone = inputs[i];
    routine(&alone, &alone, 1);
    ASSERT_EQ(alone, outputs[i]) << "at " << inputs[i];
  }
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return x > 40 ? x : std::log1p(std::exp(x)); }
double gated(double x, double gate) { return gate == 0 ? 0 : x * gate; }
/// Where an activation vanishes toward minus infinity, its error is absolute.
double input_size(double x) { return std::clamp(std::abs(x), 1e-30, 1.0); }

TEST_P(Simd, ActivationsAreAccurateEverywhere) {
  const auto expect = [](Activation activation, double (*exact)(double)) {
    SCOPED_TRACE(static_cast<int>(activation.kind));
    expect_function([&](const float* x, float* y, std::int64_t n) { simd::activate(activation, x, y, n); },
                    exact, input_size);
  };
  expect({Kind::Clip, 0, 6}, [](double x) { return std::clamp(x, 0.0, 6.0); });
  expect({Kind::Linear, 0.5, 1}, [](double x) { return x / 2 + 1; });
  expect({Kind::LeakyRelu, 0.25}, [](double x) { return x < 0 ? x / 4 : x; });
  expect({Kind::Tanh}, tanh);
  expect({Kind::Sigmoid}, logistic);
  expect({Kind::Gelu}, [](double x) { return gated(x, std::erfc(-x / std::numbers::sqrt2) / 2); });
  expect({Kind::GeluTanh}, [](double x) {
    return gated(x, (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2);
  });
  expect({Kind::Swish, 1.5}, [](double x) { return gated(x, logistic(1.5 * x)); });
  expect({Kind::HardSigmoid, 0.25, 0.5}, [](double x) { return std::clamp(x / 4 + 0.5, 0.0, 1.0); });
  expect({Kind::HardSwish, 0.25, 0.5}, [](double x) { return gated(x, std::clamp(x / 4 + 0.5, 0.0, 1.0)); });
  expect({Kind::Mish}, [](double x) { return gated(x, std::tanh(softplus(x))); });
}

TEST_P(Simd, UnaryFunctionsAreAccurateEverywhere) {
  const auto routine = [](simd::Unary function) {
    return [=](const float* x, float* y, std::int64_t n) { simd::unary(function, x, y, n); };
  };
  using enum simd::Unary;
  for (const auto& [function, exact] :
       std::initializer_list<std::pair<simd::Unary, double (*)(double)>>{{Abs, fabs},
                                                                         {Floor, floor},
                                                                         {Ceil, ceil},
                                                                         {Round, rint},
                                                                         {Sqrt, sqrt},
                                                                         {Exp, exp},
                                                                         {Log, log},
                                                                         {Erf, erf}}) {
    SCOPED_TRACE(static_cast<int>(function));
    expect_function(routine(function), exact);
  }
  expect_function(routine(Softplus), softplus, input_size);
  expect_function(routine(Sin), sin, input_size);
  expect_function(routine(Cos), cos, input_size);
  expect_function([](const float* x, float* y, std::int64_t n) { simd::elu({2, 0.5, 0.25}, x, y, n); },
                  [](double x) { return x < 0 ? 2 * std::expm1(x / 2) : x / 4; });
}

TEST_P(Simd, MinAndMaxKeepNaNFromEitherSide) {
  const Values a = {1, NAN, 3};
  const Values b = {2, 0, NAN};
  for (const simd::Binary function : {simd::Binary::Min, simd::Binary::Max}) {
    Values result(3);
    simd::binary(function, a.data(), 1, b.data(), 1, result.data(), 3);
    EXPECT_EQ(result[0], function == simd::Binary::Min ? 1 : 2);
    EXPECT_TRUE(std::isnan(result[1]) && std::isnan(result[2]));
  }
}

TEST_P(Simd, SoftmaxScalesAndMasks) {
  for (const int count : {1, 7, 16, 33, 128, 5000}) {
    Values row = random_values(count, 8);
    Values mask = random_values(count);
    for (int i = 1; i < count; i += 3) mask[i] = i % 2 == 0 ? -HUGE_VALF : -3e38F;
    std::vector<double> expected(count);
    for (int i = 0; i < count; ++i) expected[i] = std::exp(double{row[i] * 0.5F + mask[i]});
    const double total = std::accumulate(expected.begin(), expected.end(), 0.0);
    simd::softmax({row.data(), row.data(), 1, count, 0.5F, mask.data()});
    for (int i = 0; i < count; ++i)
      ASSERT_NEAR(row[i], expected[i] / total, 3e-6 * expected[i] / total) << count;
  }
}

TEST_P(Simd, SoftmaxOfManyRowsEqualsThatOfEach) {
  const std::int64_t rows = 11;
  for (const std::int64_t count : {5, 128, 600}) {
    const Values input = random_values(rows * count);
    const Values mask = random_values(rows * count);
    Values together(input.size());
    Values apart(input.size());
    simd::softmax({input.data(), together.data(), rows, count, 2, mask.data(), count});
    for (std::int64_t i = 0; i < rows * count; i += count)
      simd::softmax({&input[i], &apart[i], 1, count, 2, &mask[i]});
    ASSERT_EQ(together, apart);
  }
}

TEST_P(Simd, LayerNormSurvivesALargeMean) {
  for (const int count : {3, 16, 47, 384}) {
    Values row = random_values(count);
    for (float& value : row) value += 100;
    const Values scale = random_values(count);
    const Values bias = random_values(count);
    const double mean = std::accumulate(row.begin(), row.end(), 0.0) / count;
    double variance = 0;
    for (const float value : row) variance += (value - mean) * (value - mean) / count;
    Values result(count);
    simd::layer_norm(row.data(), scale.data(), bias.data(), 0.25F, result.data(), count);
    for (int i = 0; i < count; ++i) {
      ASSERT_NEAR(result[i], (row[i] - mean) / std::sqrt(variance + 0.25) * scale[i] + bias[i], 1e-4);
    }
  }
}

TEST_P(Simd, MinMaxSkipsNaNAtAnyPosition) {
  for (int count = 2; count < 70; ++count) {
    for (int position = 0; position < count; ++position) {
      Values row = random_values(count);
      for (float& value : row) value += 10;
      row[position] = row[(position + 1) % count];
      const auto [least, greatest] = std::ranges::minmax(row);
      row[position] = NAN;
      const simd::MinMax found = simd::min_max(row.data(), count);
      ASSERT_TRUE(found.min == least && found.max == greatest) << position << " of " << count;
    }
  }
}

template <class Byte>
void expect_quantization(int zero_point) {
  const float scale = 0.013F;
  Values inputs = probes();
  for (int step = -300; step < 300; ++step) {
    const float tie = (static_cast<float>(step) + 0.5F) * scale;
    inputs.insert(inputs.end(), {tie, std::nextafter(tie, 9.0F), std::nextafter(tie, -9.0F)});
  }
  std::vector<Byte> bytes(inputs.size());
  Values restored(inputs.size());
  simd::quantize(inputs.data(), scale, zero_point, bytes.data(), std::ssize(inputs));
  simd::dequantize(bytes.data(), scale, zero_point, restored.data(), std::ssize(inputs));
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const double rounded = double{std::rint(inputs[i] / scale)} + zero_point;
    const double expected =
        std::fmin(std::fmax(rounded, std::numeric_limits<Byte>::min()), std::numeric_limits<Byte>::max());
    ASSERT_EQ(bytes[i], expected) << inputs[i];
    ASSERT_EQ(restored[i], static_cast<float>(expected - zero_point) * scale);
  }
}

TEST_P(Simd, QuantizationRoundsTiesToEvenBeforeTheZeroPoint) {
  for (const int zero_point : {0, 127, 255}) expect_quantization<std::uint8_t>(zero_point);
  for (const int zero_point : {-128, 3, 127}) expect_quantization<std::int8_t>(zero_point);
}

TEST_P(Simd, Float16ConvertsAsTheScalarCodeDoes) {
  const Values inputs = probes();
  std::vector<Float16> halves(inputs.size());
  if (!simd::try_convert(DType::Float32, inputs.data(), DType::Float16, halves.data(), std::ssize(inputs))) {
    GTEST_SKIP() << "This instruction set has no float16 conversion.";
  }
  for (std::size_t i = 0; i < inputs.size(); ++i)
    ASSERT_EQ(halves[i].bits, Float16::from(inputs[i]).bits) << inputs[i];
}

TEST_P(Simd, BFloat16ConvertsAsTheScalarCodeDoes) {
  Values inputs = probes();
  // Ties to either side, the largest float, and NaNs that a carry or a cut would turn into something else.
  for (const std::uint32_t bits : {0x3F808000U, 0x3F818000U, 0x7F7FFFFFU, 0x7F800001U, 0xFFFFFFFFU})
    inputs.push_back(std::bit_cast<float>(bits));
  std::vector<BFloat16> halves(inputs.size());
  ASSERT_TRUE(
      simd::try_convert(DType::Float32, inputs.data(), DType::BFloat16, halves.data(), std::ssize(inputs)));
  for (std::size_t i = 0; i < inputs.size(); ++i)
    ASSERT_EQ(halves[i].bits, BFloat16::from(inputs[i]).bits) << inputs[i];
}

TEST_P(Simd, TransposeKeepsToItsRows) {
  for (const std::int64_t bytes : {1, 2, 4, 8}) {
    for (const auto& [rows, columns] :
         {std::array<std::int64_t, 2>{1, 1}, {3, 70}, {70, 3}, {16, 16}, {17, 35}, {70, 19}}) {
      for (const std::int64_t gap : {0, 1}) {
        std::vector<std::uint8_t> input(rows * (columns + gap) * bytes);
        for (std::size_t i = 0; i < input.size(); ++i) input[i] = i % 251 + 1;
        std::vector<std::uint8_t> expected(columns * (rows + gap) * bytes);
        std::vector<std::uint8_t> output = expected;
        for (std::int64_t i = 0; i < rows * columns; ++i) {
          std::copy_n(&input[(i / columns * (columns + gap) + i % columns) * bytes], bytes,
                      &expected[(i % columns * (rows + gap) + i / columns) * bytes]);
        }
        simd::transpose(bytes, rows, columns, input.data(), columns + gap, output.data(), rows + gap);
        ASSERT_EQ(output, expected) << rows << " x " << columns << " of " << bytes;
      }
    }
  }
}

/// Also checks that each row, computed by itself, comes out the same to the bit.
void expect_product(simd::Gemm problem, const Values& before) {
  Values whole = before;
  problem.c = whole.data();
  simd::gemm(problem);
  for (std::int64_t row = 0; row < problem.m; ++row) {
    Values alone(before.begin() + row * problem.c_stride, before.begin() + (row + 1) * problem.c_stride);
    simd::Gemm one_row = problem;
    one_row.m = 1;
    one_row.a += row * problem.a_stride;
    one_row.c = alone.data();
    simd::gemm(one_row);
    for (std::int64_t column = 0; column < problem.c_stride; ++column) {
      double sum = 0;
      for (std::int64_t k = 0; k < problem.k && column < problem.n; ++k) {
        const std::int64_t index =
            problem.b_transposed ? column * problem.b_stride + k : k * problem.b_stride + column;
        sum += double{one_row.a[k]} * problem.b[index];
      }
      const std::int64_t i = row * problem.c_stride + column;
      ASSERT_NEAR(whole[i], column < problem.n ? problem.alpha * sum + problem.beta * before[i] : before[i],
                  1e-4);
      ASSERT_EQ(whole[i], alone[column]);
    }
  }
}

float sum_in_the_stated_order(std::span<const float> terms) {
  double total = 0;
  for (std::size_t start = 0; start < terms.size(); start += 4096) {
    std::array<float, 32> sums{};
    for (std::size_t i = start; i < std::min(start + 4096, terms.size()); ++i) sums[i % 32] += terms[i];
    for (std::size_t half = 16; half > 0; half /= 2) {
      for (std::size_t i = 0; i < half; ++i) sums[i] += sums[i + half];
    }
    total += sums[0];
  }
  return static_cast<float>(total);
}

TEST_P(Simd, SumsAddInTheStatedOrder) {
  const Values values = random_values(9000);
  for (std::int64_t count = 0; count <= std::ssize(values); count += count < 100 ? 1 : 445) {
    ASSERT_EQ(simd::sum(values.data(), count), sum_in_the_stated_order(std::span(values).first(count)))
        << count << " terms";
  }
}

/// The bits of all that the routines between a model's layers make of these values.
std::vector<std::uint32_t> bits_of_results(const Values& values, std::int64_t count) {
  std::vector<std::uint32_t> bits;
  Values result(3 * count);
  const auto keep = [&] {
    for (const float value : result) bits.push_back(std::bit_cast<std::uint32_t>(value));
  };
  simd::softmax({values.data(), result.data(), 3, count, 0.3F, &values[count]});
  keep();
  simd::layer_norm(values.data(), &values[count], &values[2 * count], 1e-5F, result.data(), count);
  keep();
  simd::gemm({3, 3, count, values.data(), count, values.data(), count, true, result.data(), count});
  keep();
  for (int kind = 0; kind <= static_cast<int>(Kind::Mish); ++kind) {
    simd::activate({static_cast<Kind>(kind), 0.2F, 0.5F}, values.data(), result.data(), 3 * count);
    keep();
  }
  Values zeros(count);
  std::ranges::transform(zeros, values, zeros.begin(), [](float zero, float sign) { return zero * sign; });
  for (const simd::Binary extreme : {simd::Binary::Min, simd::Binary::Max}) {
    simd::reduce_rows(extreme, zeros.data(), 1, count, count, result.data());
    keep();
  }
  return bits;
}

TEST(SimdWidths, GiveTheSameBits) {
  if ((hwy::SupportedTargets() & HWY_AVX3) == 0) GTEST_SKIP() << "This CPU has one width of vector with FMA.";
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, 3);
  for (const std::int64_t count : {3, 8, 17, 31, 40, 77, 197, 384, 1500, 5000}) {
    Values values(3 * count);
    for (float& value : values) value = normal(random);
    const std::vector<std::uint32_t> wide = bits_of_results(values, count);
    hwy::DisableTargets(HWY_AVX2 - 1);
    EXPECT_TRUE(bits_of_results(values, count) == wide) << "rows of " << count;
    hwy::DisableTargets(0);
  }
}

TEST_P(Simd, GemmMatchesAPlainLoop) {
  for (const auto& [m, n, k] :
       {std::array<std::int64_t, 3>{1, 1, 1}, {15, 33, 7}, {3, 300, 270}, {247, 32, 5}, {9, 5, 0}}) {
    for (const bool transposed : {false, true}) {
      SCOPED_TRACE(testing::Message() << m << " x " << n << " x " << k << (transposed ? ", transposed" : ""));
      const Values a = random_values(m * (k + 1));
      const Values b = random_values((n + 2) * (k + 2));
      expect_product({m, n, k, a.data(), k + 1, b.data(), (transposed ? k : n) + 2, transposed, nullptr,
                      n + 3, 0.5F, transposed ? 0.0F : 2.0F},
                     random_values(m * (n + 3)));
    }
  }
}

}  // namespace
}  // namespace blocq

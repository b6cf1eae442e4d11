// Kernels cut every axis into blocks and treat what is left over apart, and they pad those blocks in ways
// that zero points and groups must agree with. These cases put the sizes on either side of the blocks.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "integration/harness.h"

namespace blocq::test {
namespace {

/// These keep the plain loop and the check of each element quick enough for an emulator.
constexpr std::int64_t kMaxMacs = 600'000;
constexpr std::int64_t kMaxResults = 6000;

bool is_small(std::int64_t results, std::int64_t depth) {
  return results <= kMaxResults && results * depth <= kMaxMacs;
}

/// Operands whose every element counts, mostly with a zero point in the data.
OperandRecipe telling_operands(Random& random) {
  if (random.one_in(8)) return {DType::Float32, DType::Float32};
  using enum OperandRecipe::ZeroPoint;
  return {random.byte_type(), random.byte_type(),
          Fill::Uniform,      random.pick({Fill::Uniform, Fill::Uniform, Fill::Moderate}),
          !random.one_in(4),  random.pick({Middle, Middle, Middle, Middle, PerTensor, PerChannel})};
}

struct ProductSizes {
  std::int64_t count;
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
};

ProductSizes draw_product(Random& random, std::int64_t count) {
  // Thin products fit the limits far more often, but only the others fill several blocks on every axis.
  const std::int64_t least = random.one_in(2) ? 33 : 1;
  while (true) {
    const ProductSizes sizes{count, random.one_in(4) ? random.between(1, 8) : random.near_block(200),
                             random.near_block(2600), random.near_block(520)};
    if (std::min({sizes.rows, sizes.depth, sizes.columns}) < least) continue;
    if (is_small(count * sizes.rows * sizes.columns, sizes.depth)) return sizes;
  }
}

/// Draws pixels and a window for the channels, which are those of one group.
ConvProblem draw_conv(Random& random, std::int64_t groups, std::int64_t in, std::int64_t out) {
  while (true) {
    const std::int64_t kernel = random.pick({1, 1, 2, 3, 3, 3, 5});
    ConvProblem problem =
        ConvProblem::square(groups * in, groups * out, 1, kernel, random.pick({1, 1, 2}), groups);
    problem.data_shape[2] = random.between(1, 8);
    problem.data_shape[3] = random.one_in(2) ? random.between(1, 9) : random.near_block(70);
    if (random.one_in(2)) problem.window.pads = Ints(4, 0);
    const Shape pixels = problem.output_pixels();
    const std::int64_t rows = pixels[0] * pixels[1];
    // One pixel always passes, so that the loop ends.
    if (std::ranges::min(pixels) >= 1 && (rows == 1 || is_small(rows * groups * out, in * kernel * kernel)))
      return problem;
  }
}

void expect_contract_for_any_operands(Problem& problem, Random& random) {
  problem.draw_all(random, telling_operands(random));
  expect_contract(problem, any_threads(random));
}

TEST(BlockEdges, MatMul) {
  for_each_seed(240, [](Random& random) {
    const auto [count, rows, depth, columns] = draw_product(random, random.pick({1, 1, 2, 3}));
    MatMulProblem problem = MatMulProblem::sized({count, rows, depth}, {count, depth, columns});
    expect_contract_for_any_operands(problem, random);
  });
}

TEST(BlockEdges, Dense) {
  for_each_seed(120, [](Random& random) {
    const ProductSizes sizes = draw_product(random, 1);
    DenseProblem problem = DenseProblem::sized(sizes.rows, sizes.depth, sizes.columns);
    expect_contract_for_any_operands(problem, random);
  });
}

TEST(BlockEdges, Conv) {
  for_each_seed(120, [](Random& random) {
    const std::int64_t in = random.one_in(4) ? random.between(1, 4) : random.near_block(140);
    const std::int64_t out = random.near_block(140);
    ConvProblem problem = draw_conv(random, 1, in, out);
    expect_contract_for_any_operands(problem, random);
  });
}

TEST(BlockEdges, GroupsWithManyOutputs) {
  for_each_seed(240, [](Random& random) {
    const std::int64_t groups = random.between(2, 3);
    const auto in = random.pick<std::int64_t>({1, 1, random.between(2, 8), random.near_block(70)});
    const std::int64_t out = random.near_block(140);
    ConvProblem problem = draw_conv(random, groups, in, out);
    expect_contract_for_any_operands(problem, random);
  });
}

// The first is attention's second product. The last is deep enough to be cut into several blocks.
TEST(BlockEdges, MatMulWithAPartOfATileInDepth) {
  Random random(1);
  for (const auto& [count, rows, depth, columns] :
       {ProductSizes{2, 77, 77, 64}, {1, 33, 197, 33}, {1, 33, 65, 100}, {1, 33, 1101, 97}}) {
    MatMulProblem problem = MatMulProblem::sized({count, rows, depth}, {count, depth, columns});
    problem.draw_operands(random, {});
    expect_contract(problem);
  }
}

// The fewer the pixels, the more vectors of outputs a kernel keeps in its registers.
TEST(BlockEdges, FewPixelsWithManyOutputs) {
  Random random(1);
  for (std::int64_t pixels = 1; pixels <= 9; ++pixels) {
    for (const auto& [groups, in, out] : {std::array{1, 16, 112}, {2, 8, 56}, {2, 4, 28}}) {
      ConvProblem problem =
          ConvProblem::square(std::int64_t{groups} * in, std::int64_t{groups} * out, 1, 1, 1, groups);
      problem.data_shape[3] = pixels;
      problem.draw_operands(random, {.weight = pixels % 2 == 0 ? Fill::Uniform : Fill::Moderate});
      expect_contract(problem);
    }
  }
}

TEST(BlockEdges, ZeroPointInGroupsOfFewInputs) {
  Random random(1);
  for (const std::int64_t in : {1, 3}) {
    for (const std::int64_t out : {16, 17, 32, 33, 48, 80}) {
      ConvProblem padded = ConvProblem::square(2 * in, 2 * out, 6, 3, 1, 2);
      // oneDNN sums the weights anew in each call if the windows leave out the last pixel.
      ConvProblem cropped = ConvProblem::square(3 * in, 3 * out, 7, 5, 2, 3);
      cropped.data_shape[3] = 12;
      cropped.window.pads = Ints(4, 0);
      Options options = test_options();
      options.threads = 2;
      for (ConvProblem* problem : {&padded, &cropped}) {
        problem->draw_operands(random, {.data_zero_point = true});
        expect_contract(*problem, options);
      }
    }
  }
}

}  // namespace
}  // namespace blocq::test

#include <algorithm>
#include <cmath>

#include "integration/problem.h"

namespace blocq::test {
namespace {

/// The longest ones take sums past 2^24.
std::int64_t draw_depth(Random& random) {
  return random.pick<std::int64_t>(
      {1, 16, 64, random.between(1, 40), random.between(1, 300), random.between(500, 2500)});
}

/// The matrix of an operand that broadcasts to matrix `index` of the result.
std::int64_t broadcast_index(const Shape& operand, const Shape& batch, std::int64_t index) {
  std::int64_t place = 0;
  std::int64_t step = 1;
  for (std::size_t back = 1; back + 2 <= operand.size(); ++back) {
    const std::int64_t size = operand[operand.size() - 2 - back];
    if (size != 1) place += index % size * step;
    step *= size;
    index /= batch[batch.size() - back];
  }
  return place;
}

}  // namespace

void add_products(Sums& sums, std::int64_t index, const Line& left, const Line& right, std::int64_t count) {
  if (!left.operand.reals) {
    const std::int32_t* a = &left.operand.integers[left.first];
    const std::int32_t* b = &right.operand.integers[right.first];
    std::int64_t sum = 0;
    for (std::int64_t k = 0; k < count; ++k) sum += std::int64_t{a[k * left.step]} * b[k * right.step];
    sums.values[index] += static_cast<double>(sum);
    return;
  }
  for (std::int64_t k = 0; k < count; ++k) {
    const double product = double{left.operand.reals[left.first + k * left.step]} *
                           right.operand.reals[right.first + k * right.step];
    sums.values[index] += product;
    sums.magnitudes[index] += std::abs(product);
  }
}

DenseProblem DenseProblem::sized(std::int64_t rows, std::int64_t depth, std::int64_t columns) {
  DenseProblem problem;
  problem.data_shape = {rows, depth};
  problem.weight_shape = {columns, depth};
  return problem;
}

DenseProblem DenseProblem::random(Random& random) {
  const std::int64_t depth = draw_depth(random);
  const auto rows = random.pick<std::int64_t>({1, 2, random.between(1, depth > 300 ? 8 : 70)});
  DenseProblem problem = sized(rows, depth, random.pick<std::int64_t>({1, 16, 64, random.between(1, 150)}));
  if (random.one_in(4)) problem.data_shape.insert(problem.data_shape.begin(), random.between(1, 3));
  if (random.one_in(20)) problem.data_shape = {depth};
  if (problem.channels() > 2 && random.one_in(4)) {
    const std::int64_t first = random.between(1, problem.channels() - 2);
    const std::int64_t second = random.between(1, problem.channels() - first - 1);
    problem.output_widths = {first, second, problem.channels() - first - second};
  }
  problem.draw_all(random, problem.output_widths.empty());
  return problem;
}

OpPtr DenseProblem::op() const { return std::make_shared<FusedDense>(DenseParams{common, output_widths}); }

Sums DenseProblem::sums() const {
  const std::int64_t depth = weight_shape[1];
  const Centred data = centred(kData, kDataZeroPoint);
  const Centred weight = centred(kWeight, kWeightZeroPoint, depth);
  Sums sums{data_shape};
  sums.shape.back() = channels();
  sums.values = sums.magnitudes = std::vector<double>(element_count(sums.shape));
  for (std::int64_t i = 0; i < std::ssize(sums.values); ++i)
    add_products(sums, i, {data, i / channels() * depth, 1}, {weight, i % channels() * depth, 1}, depth);
  return sums;
}

MatMulProblem MatMulProblem::sized(Shape left, Shape right) {
  MatMulProblem problem;
  problem.data_shape = std::move(left);
  problem.weight_shape = std::move(right);
  problem.run_time_inputs = {kWeight};
  return problem;
}

MatMulProblem MatMulProblem::random(Random& random) {
  const std::int64_t depth = draw_depth(random);
  Shape left = {random.between(1, depth > 300 ? 4 : 20), depth};
  Shape right = {depth, random.pick<std::int64_t>({1, 16, random.between(1, depth > 300 ? 20 : 70)})};
  for (auto axes = random.between(0, 3); axes > 0; --axes) {
    const std::int64_t size = random.between(1, 3);
    for (Shape* shape : {&left, &right}) shape->insert(shape->begin(), random.one_in(4) ? 1 : size);
  }
  for (Shape* shape : {&left, &right}) {
    if (shape->size() > 2 && random.one_in(5)) shape->erase(shape->begin());
    if (random.one_in(12)) *shape = {depth};
  }
  MatMulProblem problem = sized(left, right);
  if (random.one_in(4)) problem.run_time_inputs.clear();
  if (random.one_in(4))
    problem.run_time_inputs.insert(problem.run_time_inputs.end(), {kWeightScale, kWeightZeroPoint, kBias});
  problem.draw_all(random);
  return problem;
}

OpPtr MatMulProblem::op() const { return std::make_shared<FusedMatMul>(common); }

Sums MatMulProblem::sums() const {
  const std::int64_t depth = data_shape.back();
  const std::int64_t rows = data_shape.size() == 1 ? 1 : data_shape[data_shape.size() - 2];
  const std::int64_t columns = channels();
  Shape batch(std::max<std::size_t>({data_shape.size(), weight_shape.size(), 2}) - 2, 1);
  for (const Shape* shape : {&data_shape, &weight_shape}) {
    for (std::size_t back = 1; back + 2 <= shape->size(); ++back) {
      batch[batch.size() - back] = std::max(batch[batch.size() - back], (*shape)[shape->size() - 2 - back]);
    }
  }
  const Centred data = centred(kData, kDataZeroPoint);
  const Centred weight = centred(kWeight, kWeightZeroPoint);
  Sums sums{batch};
  if (data_shape.size() > 1) sums.shape.push_back(rows);
  if (weight_shape.size() > 1) sums.shape.push_back(columns);
  sums.values = sums.magnitudes = std::vector<double>(element_count(sums.shape));
  for (std::int64_t matrix = 0; matrix < element_count(batch); ++matrix) {
    const std::int64_t left = broadcast_index(data_shape, batch, matrix) * rows * depth;
    const std::int64_t right = broadcast_index(weight_shape, batch, matrix) * depth * columns;
    for (std::int64_t i = 0; i < rows * columns; ++i) {
      add_products(sums, matrix * rows * columns + i, {data, left + i / columns * depth, 1},
                   {weight, right + i % columns, columns}, depth);
    }
  }
  return sums;
}

}  // namespace blocq::test

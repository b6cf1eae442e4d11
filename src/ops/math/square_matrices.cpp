#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "base/checkpoint.h"
#include "ir/registry.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"

namespace blocq {
namespace {

/// By Gaussian elimination with partial pivoting, which overwrites the matrix.
double determinant(double* matrix, std::int64_t size) {
  double product = 1;
  for (std::int64_t k = 0; k < size; ++k) {
    double* top = matrix + k * size;
    double* const end = matrix + size * size;
    double* pivot = top;
    for (double* row = top; row != end; row += size) {
      if (std::abs(row[k]) > std::abs(pivot[k])) pivot = row;
    }
    if (pivot[k] == 0) return 0;
    if (pivot != top) {
      std::swap_ranges(top, top + size, pivot);
      product = -product;
    }
    product *= top[k];
    for (double* row = top + size; row != end; row += size) {
      const double factor = row[k] / top[k];
      for (std::int64_t column = k + 1; column < size; ++column) row[column] -= factor * top[column];
    }
  }
  return product;
}

/// In place, by Gauss-Jordan elimination with partial pivoting. A singular matrix gives infinities or NaN.
void invert(double* matrix, std::int64_t size) {
  const auto row = [&](std::int64_t index) { return std::span(matrix + index * size, size); };
  Ints pivots(size);
  for (std::int64_t k = 0; k < size; ++k) {
    checkpoint();
    std::int64_t& pivot = pivots[k] = k;
    for (std::int64_t i = k + 1; i < size; ++i) {
      if (std::abs(row(i)[k]) > std::abs(row(pivot)[k])) pivot = i;
    }
    if (pivot != k) std::ranges::swap_ranges(row(k), row(pivot));
    // Column k of the matrix is no longer needed, so column k of the inverse is built in its place.
    const double divisor = std::exchange(row(k)[k], 1);
    for (double& element : row(k)) element /= divisor;
    for (std::int64_t i = 0; i < size; ++i) {
      if (i == k) continue;
      const double factor = std::exchange(row(i)[k], 0);
      for (std::int64_t j = 0; j < size; ++j) row(i)[j] -= factor * row(k)[j];
    }
  }
  // Swapping a matrix's rows swaps the columns of its inverse.
  for (std::int64_t k = size; k-- > 0;) {
    for (std::int64_t i = 0; i < size; ++i) std::swap(row(i)[k], row(i)[pivots[k]]);
  }
}

class OnSquareMatrices : public Op {
 public:
  std::vector<DType> result_types(InputTypes inputs) const override {
    require_floating(inputs[0]);
    return {inputs[0]};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    require_min_rank(inputs[0], 2);
    const Shape& shape = inputs[0].shape();
    if (shape.back() != shape[shape.size() - 2]) fail("the matrices of shape ", shape, " are not square");
    return {shape};
  }
};

class Inverse final : public OnSquareMatrices {
 public:
  void run(Inputs inputs, Outputs outputs) const override {
    const std::int64_t size = inputs[0].shape().back();
    Tensor matrices(DType::Float64, inputs[0].shape());
    cast_into(inputs[0], matrices);
    for (std::int64_t first = 0; first < matrices.size(); first += size * size)
      invert(matrices.data<double>() + first, size);
    cast_into(matrices, outputs[0]);
  }
};

class Det final : public OnSquareMatrices {
 public:
  std::vector<Shape> result_shapes(Inputs inputs) const override {
    const Shape shape = OnSquareMatrices::result_shapes(inputs)[0];
    return {Shape(shape.begin(), shape.end() - 2)};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const std::int64_t size = inputs[0].shape().back();
    Tensor matrices(DType::Float64, inputs[0].shape());
    cast_into(inputs[0], matrices);
    Tensor results(DType::Float64, outputs[0].shape());
    for (std::int64_t i = 0; i < results.size(); ++i) {
      results.data<double>()[i] = determinant(matrices.data<double>() + i * size * size, size);
    }
    cast_into(results, outputs[0]);
  }
};

const OpRegistration kRegistration = {{"Det", 1, 1, construct<Det>},
                                      {"Inverse", 1, 1, construct<Inverse>, 1, kMicrosoftDomain}};

}  // namespace
}  // namespace blocq

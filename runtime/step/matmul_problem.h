#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "blocq/tensor.h"

namespace blocq {

/// ONNX's MatMul as a list of matrix products with no broadcasting left in it.
struct MatMulProblem {
  /// Takes the shapes of operands that the operator has checked.
  MatMulProblem(Shape left, Shape right);

  /// Which matrix of each operand gives matrix `index` of the result.
  std::pair<std::int64_t, std::int64_t> operands_of(std::int64_t index) const;

  std::int64_t rows = 1;
  std::int64_t depth = 1;
  std::int64_t columns = 1;
  /// The numbers of matrices.
  std::int64_t left_count = 1;
  std::int64_t right_count = 1;
  std::int64_t result_count = 1;
  /// This many products in a row read consecutive matrices of both operands.
  std::int64_t run = 1;

 private:
  /// The operands' batch axes, padded with ones to the same rank.
  Shape left_;
  Shape right_;
};

}  // namespace blocq

#include "runtime/step/matmul_problem.h"

#include <algorithm>

namespace blocq {

MatMulProblem::MatMulProblem(Shape left, Shape right) : left_(std::move(left)), right_(std::move(right)) {
  if (right_.size() == 1) right_.push_back(1);
  const std::size_t rank = std::max(left_.size(), right_.size());
  left_.insert(left_.begin(), rank - left_.size(), 1);
  right_.insert(right_.begin(), rank - right_.size(), 1);
  rows = left_[rank - 2];
  depth = left_[rank - 1];
  columns = right_[rank - 1];
  left_.resize(rank - 2);
  right_.resize(rank - 2);
  // Matrices that meet the same right operand are one taller matrix.
  for (; !right_.empty() && right_.back() == 1; left_.pop_back(), right_.pop_back()) rows *= left_.back();

  left_count = element_count(left_);
  right_count = element_count(right_);
  for (std::size_t i = 0; i < left_.size(); ++i) result_count *= std::max(left_[i], right_[i]);
  for (std::size_t i = left_.size(); i > 0 && left_[i - 1] == right_[i - 1]; --i) run *= left_[i - 1];
}

std::pair<std::int64_t, std::int64_t> MatMulProblem::operands_of(std::int64_t index) const {
  std::pair<std::int64_t, std::int64_t> operands;
  std::int64_t left_stride = 1;
  std::int64_t right_stride = 1;
  for (std::size_t i = left_.size(); i-- > 0; left_stride *= left_[i], right_stride *= right_[i]) {
    const std::int64_t size = std::max(left_[i], right_[i]);
    operands.first += index % size % left_[i] * left_stride;
    operands.second += index % size % right_[i] * right_stride;
    index /= size;
  }
  return operands;
}

}  // namespace blocq

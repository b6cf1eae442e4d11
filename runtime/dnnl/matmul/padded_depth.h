#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/step/matmul_problem.h"
#include "runtime/step/scratch_plan.h"

namespace blocq::onednn {

/// Gives oneDNN the operands of a matrix product with zeros added to the depth, where it would go wrong.
///
/// On AMX, oneDNN reads a depth over 64 bytes in whole tiles of 64. It lets the left operand's rows run on
/// into each other, and counts on zeros in its own copy of the right one, but writes those for only some of
/// the columns if there are over 32. Clearing the scratchpad is not enough, since a deep product's blocks
/// reuse that copy.
class PaddedDepth {
 public:
  PaddedDepth(const StepRequest& request, const MatMulProblem& problem, DType multiplied,
              ScratchPlan& scratch);

  bool pads() const { return padded_.depth != depth_; }
  /// The problem that oneDNN solves, and its operands: copies in the scratch, or else those given.
  const MatMulProblem& problem() const { return padded_; }
  const std::byte* left(const void* operand, const StepArguments& arguments) const;
  const std::byte* right(const void* operand, const StepArguments& arguments) const;

 private:
  MatMulProblem padded_;
  std::int64_t depth_;
  std::int64_t element_bytes_;
  std::size_t left_ = 0;
  std::size_t right_ = 0;
};

}  // namespace blocq::onednn

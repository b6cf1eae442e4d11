#pragma once

#include <array>
#include <cstdint>

#include "ops/fused/contraction.h"
#include "runtime/kernels/epilogue/tile.h"
#include "runtime/step/scratch_plan.h"

namespace blocq {

/// The scales, zero points and bias of a product of two run-time tensors, any of which may come with the
/// call.
class MatMulScaling {
 public:
  MatMulScaling(const StepRequest& request, std::int64_t columns, ScratchPlan& scratch);

  /// Spreads them over the columns, in the step's scratch. The caller adds the offsets: the sums of the right
  /// operand's columns, less their zero points.
  SumScaling read(const StepArguments& arguments) const;

 private:
  std::int64_t columns_;
  DType data_type_;
  std::array<bool, kFirstEpilogueOperand> per_column_{};
  std::size_t scales_;
  std::size_t bias_;
  std::size_t row_factors_;
};

}  // namespace blocq

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/dnnl/matmul/padded_depth.h"
#include "runtime/dnnl/primitive.h"
#include "runtime/dnnl/rounded_operand.h"
#include "runtime/step/matmul_problem.h"
#include "runtime/step/scratch_plan.h"

namespace blocq::onednn {

/// Multiplies all matrices into raw sums, a slice of the depth at a time.
class Products {
 public:
  /// `adds_up` is whether the sums must be exact integers, not only their nearest floats.
  Products(const StepRequest& request, const MatMulProblem& problem, DType multiplied, bool adds_up,
           ScratchPlan& scratch);

  const std::vector<Primitive>& primitives() const { return primitives_; }
  DType rounds_to() const { return left_.rounds_to(); }
  std::string name() const;

  void run(const StepArguments& arguments, void* sums) const;

 private:
  std::int64_t right_size() const { return problem_.right_count * problem_.depth * problem_.columns; }

  void make_primitives(std::int64_t rest, ScratchPlan& scratch);
  void multiply(const std::byte* left, const std::byte* right, std::int64_t depth, std::int32_t* sums,
                const StepArguments& arguments) const;
  dnnl::primitive_desc describe(std::int64_t depth) const;
  /// Only 8-bit operands are ever split or sliced, so offsets into them are in bytes.
  void run_batch(const std::byte* left, const std::byte* right, std::int32_t* sums,
                 const StepArguments& arguments) const;

  RoundedOperand left_;
  RoundedOperand right_;
  PaddedDepth padding_;
  MatMulProblem problem_;
  DType data_type_;
  bool split_;
  /// Matrices in one call of a primitive.
  std::int64_t batch_;
  std::int64_t slice_;
  /// For a whole slice, and for a shorter last one. None if BLAS functions multiply instead.
  std::vector<Primitive> primitives_;
  std::size_t scratchpad_ = 0;
  std::size_t parts_ = 0;
  std::size_t partial_ = 0;
};

}  // namespace blocq::onednn

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/parallel.h"
#include "runtime/kernels/epilogue/program.h"
#include "runtime/step/requantization.h"
#include "runtime/step/step.h"

namespace blocq {

/// A contraction's constant scales and bias, one per column, padded by kColumnSlack.
class ColumnScales {
 public:
  ColumnScales(const StepRequest& request, std::int64_t columns);
  /// Also reads the data's scale from the call, unless it is per channel and so already folded in.
  SumScaling scaling(const StepArguments& arguments) const;

 private:
  std::vector<float> scales_;
  std::vector<float> bias_;
  bool has_one_data_scale_;
};

/// Takes a contraction's raw sums through its epilogue to its outputs, on the calling thread. Its arithmetic
/// depends only on the request, so the bytes are the same whichever kernel made the sums.
class Finisher {
 public:
  Finisher(const StepRequest& request, std::int64_t columns);

  /// See Step::set_output_stride().
  bool set_output_stride(std::int64_t elements);

  void finish(const StepArguments& arguments, const SumScaling& scaling,
              const Tile<std::int32_t>& tile) const;
  /// For whole rows of floats, of which `sums` is the first. Adds the bias, if it is not null, in place.
  void finish(const StepArguments& arguments, const float* bias, float* sums, Range rows) const;
  /// For floats that have their bias.
  void finish(const StepArguments& arguments, const Tile<float>& tile) const;

  // For kernels that finish sums in their registers.
  const Epilogue& epilogue() const { return epilogue_; }
  const std::optional<Requantization>& requantization() const { return requantization_; }
  bool has_one_output() const { return widths_.size() == 1; }
  std::int64_t output_stride() const { return output_stride_; }

 private:
  struct EpilogueOperand {
    DType type = DType::Float32;
    /// A constant's value for each column. Empty if the operand is read from the call.
    std::vector<float> columns;
    /// How to read it from the call, without the data.
    MatrixView view;
  };

  /// Fills `operands_`, and returns the epilogue that reads them.
  Epilogue take_operands(const StepRequest& request);
  template <class T, class Store>
  void for_each_output(const Tile<T>& tile, const StepArguments& arguments, const Store& store) const;

  Epilogue epilogue_;
  std::optional<Requantization> requantization_;
  bool integer_result_;
  std::int64_t columns_;
  std::vector<EpilogueOperand> operands_;
  EpilogueProgram program_;
  /// The columns of each output. Only dense layers that were merged into one have several outputs.
  std::vector<std::int64_t> widths_;
  std::int64_t output_stride_;
  std::int64_t element_bytes_;
};

}  // namespace blocq

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/parallel.h"
#include "runtime/kernels/epilogue.h"
#include "runtime/step/requantization.h"
#include "runtime/step/step.h"

namespace blocq {

/// Takes a contraction's raw sums through its epilogue to its outputs, on the calling thread. It goes by the
/// request alone, so the bytes are the same whichever kernel made the sums.
class Finisher {
 public:
  Finisher(const StepRequest& request, std::int64_t columns);

  /// As Step's.
  bool set_output_stride(std::int64_t elements);

  void finish(const StepArguments& arguments, const SumScaling& scaling,
              const Tile<std::int32_t>& tile) const;
  /// For whole rows of floats, of which `sums` is the first. Adds the bias, if it is not null, in place.
  void finish(const StepArguments& arguments, const float* bias, float* sums, Range rows) const;

  // For kernels that finish sums in their registers.
  const Epilogue& epilogue() const { return epilogue_; }
  const std::optional<Requantization>& requantization() const { return requantization_; }
  bool has_one_output() const { return widths_.size() == 1; }
  std::int64_t output_stride() const { return output_stride_; }

 private:
  template <class T, class Store>
  void for_each_output(const Tile<T>& tile, const StepArguments& arguments, const Store& store) const;

  Epilogue epilogue_;
  std::optional<Requantization> requantization_;
  bool integer_result_;
  std::int64_t columns_;
  /// Of each output. Only a merged dense has several.
  std::vector<std::int64_t> widths_;
  std::int64_t output_stride_;
};

}  // namespace blocq

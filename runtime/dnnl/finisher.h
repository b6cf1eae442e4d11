#pragma once

#include <cstdint>
#include <vector>

#include "base/parallel.h"
#include "runtime/kernels/epilogue.h"
#include "runtime/step/requantization.h"
#include "runtime/step/step.h"

namespace blocq::onednn {

/// Hands out the parts of a step's scratch, each aligned to a cache line.
class ScratchPlan {
 public:
  /// Returns the part's offset.
  std::size_t reserve(DType type, const Shape& shape, std::int64_t slack = 0);
  std::size_t reserve_bytes(std::size_t bytes);
  std::size_t size() const { return size_; }

 private:
  std::size_t size_ = 0;
};

template <class T>
T* scratch_at(const StepArguments& arguments, std::size_t offset) {
  return reinterpret_cast<T*>(arguments.scratch + offset);
}

/// Takes rows of a contraction's raw sums through the shared epilogue to its outputs, on the calling thread.
class Finisher {
 public:
  Finisher(const StepRequest& request, std::int64_t columns);

  /// A number of rows that is worth a thread and fits the nearest cache.
  std::int64_t grain() const;
  /// As Step's.
  bool set_output_stride(std::int64_t elements);

  /// `sums` is the whole matrix, and `row_sums` starts at the first of `rows`.
  void finish(const SumScaling& scaling, const std::int32_t* sums, std::int64_t stride, Range rows,
              const std::int32_t* row_sums, const StepArguments& arguments) const;
  /// Adds the bias, if it is not null, in place.
  void finish(const float* bias, float* sums, Range rows, const StepArguments& arguments) const;

  static constexpr std::int64_t kMaxGrain = 256;

 private:
  template <class T, class Store>
  void for_each_output(Tile<T> tile, const StepArguments& arguments, const Store& store) const;

  Epilogue epilogue_;
  std::optional<Requantization> requantization_;
  bool integer_result_;
  std::int64_t columns_;
  /// Both per output.
  std::vector<std::int64_t> widths_;
  std::vector<std::int64_t> strides_;
};

}  // namespace blocq::onednn

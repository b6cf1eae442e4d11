#pragma once

#include <span>
#include <vector>

#include "base/memory_budget.h"
#include "ir/op.h"

// What Loop and Scan share: carried values, slices of scan inputs, and scan outputs.
namespace blocq {

/// Collects what a body yields in each iteration, within the call's memory budget.
class ScanOutputs {
 public:
  explicit ScanOutputs(std::size_t count) : iterations(count) {}
  /// Takes one tensor for each output.
  void append(std::span<Tensor> results);

  /// Indexed by output, then by iteration.
  std::vector<std::vector<Tensor>> iterations;

 private:
  MemoryCharge handles_;
};

/// Checks that a body gives back values of the types that it took, to be carried into the next iteration.
void check_carried(InputTypes taken, InputTypes given);

/// Joins tensors of one type and shape along a new axis. There must be at least one.
Tensor stack(const std::vector<Tensor>& parts, std::int64_t axis);
Shape without_axis(Shape shape, std::int64_t axis);
/// The part at `index` of `axis`, without that axis.
Tensor take(const Tensor& tensor, std::int64_t axis, std::int64_t index);

}  // namespace blocq

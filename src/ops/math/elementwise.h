#pragma once

#include <cstdint>

#include "base/function_ref.h"
#include "ops/support/shapes.h"

// Threaded drivers for elementwise kernels. A kernel is written for a few types only; the driver converts
// other types chunk by chunk on the stack.
namespace blocq {

/// What a kernel reads and writes.
struct KernelTypes {
  DType input;
  DType output;
};

void map_elements(const Tensor& input, Tensor& output, KernelTypes types,
                  FunctionRef<void(const void* input, void* output, std::int64_t count)> kernel);

/// A step is 1 for an array, or 0 for one value that stands for all.
struct BinaryRow {
  const void* a;
  std::int64_t a_step;
  const void* b;
  std::int64_t b_step;
  void* output;
  std::int64_t count;
};

struct BinaryKernel {
  KernelTypes types;
  void (*run)(const BinaryRow&);
};

/// Broadcasts both inputs to the output's shape. `a` may be the output.
void map_pairs(const Tensor& a, const Tensor& b, Tensor& output, const BinaryKernel& kernel);

}  // namespace blocq

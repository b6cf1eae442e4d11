#pragma once

#include <memory>

#include "partition/alter_layout.h"
#include "runtime/step.h"

namespace blocq {

/// The fastest exact kernel for a conv, dense or matmul. The choice depends on the request alone, never on
/// timing.
std::unique_ptr<Step> select_contraction_step(const StepRequest& request);

class RuntimeSelector final : public KernelSelector {
 public:
  RuntimeSelector(const Target& target, Int8Kernels int8_kernels)
      : target_(target), int8_kernels_(int8_kernels) {}

  Layout weight_layout(const Contraction& op, DType weight_type, const Shape& logical_shape) const override;

 private:
  Target target_;
  Int8Kernels int8_kernels_;
};

}  // namespace blocq

#pragma once

#include "layout/layout.h"
#include "ops/fused/contraction.h"

namespace blocq {

/// What legalization and the layout pass ask of the runtime's kernels.
class KernelSelector {
 public:
  virtual ~KernelSelector() = default;
  /// The 8-bit type of the data that the kernels multiply by int8 weights.
  virtual DType data_type() const = 0;
  /// The layout that the likely kernel of a conv or dense reads. Shapes are not known yet: a plan that picks
  /// another kernel derives its form from this one.
  virtual Layout weight_layout(const Contraction& op, DType weight_type,
                               const Shape& logical_shape) const = 0;
};

}  // namespace blocq

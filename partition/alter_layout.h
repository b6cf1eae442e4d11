#pragma once

#include <optional>

#include "ir/graph.h"
#include "layout/layout.h"
#include "ops/fused/contraction.h"

namespace blocq {

/// What the partitioner asks of the runtime's kernels.
class KernelSelector {
 public:
  virtual ~KernelSelector() = default;
  /// The layout that the likely kernel of a conv or dense reads. Shapes are not known yet: a plan that picks
  /// another kernel derives its form from this one.
  virtual Layout weight_layout(const Contraction& op, DType weight_type,
                               const Shape& logical_shape) const = 0;
};

/// Packs the constant weight of each offloaded conv and dense, and drops the former tensor. A weight that
/// several nodes share is packed once, and one that is in the right layout already is left alone.
/// `dense_layout` overrides the selector, and also applies to dense layers on the fallback.
void alter_layout(Graph& graph, const KernelSelector& selector, const std::optional<Layout>& dense_layout);

}  // namespace blocq

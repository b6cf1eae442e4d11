#pragma once

#include <memory>
#include <span>

#include "runtime/plan/lower/lowering.h"
#include "runtime/plan/segment.h"
#include "runtime/plan/weights.h"

namespace blocq {

/// Finds every shape of a segment from those of its inputs, computes its shape arithmetic, and lowers the
/// other nodes to steps. Of `inputs` it reads only the elements that it is planned for, and any total length
/// of an attention.
std::unique_ptr<Plan> make_plan(const Graph& graph, const PackedWeights& weights,
                                const Segmentation& segmentation, const Segment& segment,
                                std::span<const Tensor> inputs, const KernelContext& context);

}  // namespace blocq

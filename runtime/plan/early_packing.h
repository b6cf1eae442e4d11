#pragma once

#include "ir/graph.h"
#include "runtime/plan/lower/lowering.h"

namespace blocq {

/// For a conv or dense whose shapes come only with a call: has the kernel that it would get on data of a
/// typical size derive its form of the weight now, so that the first call need not.
void pack_early(const Graph& graph, const Node& node, PackedWeight& weight, const KernelContext& context);

}  // namespace blocq

#pragma once

#include <optional>

#include "base/memory_budget.h"
#include "ir/graph.h"
#include "partition/kernel_selector.h"

namespace blocq {

/// Packs the constant weight of each offloaded conv and dense, and drops the former tensor. A weight that
/// several nodes share is packed once, and one that is in the right layout already is left alone.
/// `dense_layout` overrides the selector, and also applies to dense layers on the fallback. All padding
/// together must fit `memory_limit`.
void alter_layout(Graph& graph, const KernelSelector& selector, const std::optional<Layout>& dense_layout,
                  std::uint64_t memory_limit = kNoMemoryLimit);

}  // namespace blocq

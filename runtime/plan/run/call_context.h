#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "base/function_ref.h"
#include "base/memory_budget.h"
#include "blocq/session.h"
#include "ir/graph.h"
#include "runtime/plan/arena.h"
#include "runtime/plan/run/profiler.h"

namespace blocq {

class CacheKeeper;

/// What all the plans of one call share.
struct CallResources {
  Arena& arena;
  MemoryBudget& budget;
  /// These two may be null.
  Profiler* profiler;
  CacheKeeper* keeper;
  /// Whether this part of the call is inside a loop.
  bool repeats = false;
};

/// CallResources, and what the plans of one graph need besides.
struct CallContext : CallResources {
  /// Names the node in an error.
  const Graph& graph;
  /// Per node: its index in Explanation::layers.
  std::span<const int> layers;

  /// Has the profiler time a step of this node, or with -1 one that only delivers an output.
  void time(int node, std::string kernel, std::int64_t macs, FunctionRef<void()> action) const;
};

/// Asks the caller's allocator, and checks its answer.
void* allocate_output(const OutputAllocator& allocate, std::size_t index, DType type, const Shape& shape);

bool overlaps(const void* one, std::size_t one_bytes, const void* other, std::size_t other_bytes);

}  // namespace blocq

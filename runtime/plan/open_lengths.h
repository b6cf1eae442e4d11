#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "ir/graph.h"

// What lets one plan serve a decoder at any length of its cache. The nodes that compute masks and positions
// form a preamble, which each call evaluates by itself. After that, only attention sees the length, and its
// kernel takes it from the call.
namespace blocq {

/// A graph input, and the graph output that is the same with rows appended.
struct CachePair {
  std::size_t input = 0;
  std::size_t output = 0;
  bool operator==(const CachePair&) const = default;
};

struct OpenLengths {
  /// The preamble is the nodes before this one.
  std::size_t preamble_end = 0;
  /// Per node: whether it is an attention whose caches no other planned node reads.
  std::vector<bool> is_open;
  /// The caches of those nodes.
  std::vector<CachePair> caches;
};

/// The index of `id` in the list, or -1.
int place_in(const std::vector<ValueId>& list, ValueId id);

/// Empty unless `past` is a graph input, `present` is a graph output, and neither has any other use.
std::optional<CachePair> cache_pair(const Graph& graph, const std::vector<int>& uses, ValueId past,
                                    ValueId present);

/// Moves the preamble to the front. A graph without offloaded cached attention has none.
OpenLengths open_lengths(Graph& graph);

}  // namespace blocq

#include "runtime/plan/open_lengths.h"

#include <algorithm>
#include <iterator>

#include "ir/traits.h"
#include "ops/attention/cached.h"

namespace blocq {
namespace {

using enum CachedAttention::Input;

bool is_cached_attention(const Node& node) {
  return node.region != kNoRegion && node.as<CachedAttention>() != nullptr;
}

/// Per value: whether it can be computed from the inputs and constants using only nodes that `accepts` takes.
std::vector<bool> reachable(const Graph& graph, FunctionRef<bool(const Node&)> accepts) {
  std::vector<bool> reached(graph.values.size(), true);
  for (const Node& node : graph.nodes) {
    const bool passes = accepts(node) && std::ranges::all_of(node.inputs, [&](ValueId id) {
                          return id == kNoValue || reached[id];
                        });
    for (const ValueId id : node.outputs) reached[id] = passes;
  }
  return reached;
}

/// Per value: whether it is known once the preamble has run. The preamble has the fallback nodes that depend
/// on no region, and the nodes that compute an attention's mask and total length, unless those need a
/// contraction.
std::vector<bool> find_preamble(const Graph& graph) {
  const std::vector<bool> light = reachable(graph, [](const Node& node) {
    return !node.op->is_contraction() && !node.op->traits().runs_every_call;
  });
  std::vector<bool> wanted(graph.values.size());
  const auto want = [&](ValueId id) {
    if (id != kNoValue && light[id]) wanted[id] = true;
  };
  const auto is_wanted = [&](const Node& node) {
    return std::ranges::any_of(node.outputs, [&](ValueId id) { return wanted[id]; });
  };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (is_cached_attention(*node))
      std::ranges::for_each(std::array{node->input(kMask), node->input(kTotalLength)}, want);
    if (is_wanted(*node)) std::ranges::for_each(node->inputs, want);
  }
  return reachable(graph, [&](const Node& node) {
    return is_wanted(node) || (node.region == kNoRegion && light[node.outputs[0]]);
  });
}

}  // namespace

int place_in(const std::vector<ValueId>& list, ValueId id) {
  const auto found = std::ranges::find(list, id);
  return found == list.end() ? -1 : static_cast<int>(found - list.begin());
}

std::optional<CachePair> cache_pair(const Graph& graph, const std::vector<int>& uses, ValueId past,
                                    ValueId present) {
  const int input = place_in(graph.inputs, past);
  const int output = place_in(graph.outputs, present);
  if (input < 0 || output < 0 || uses[past] != 1 || uses[present] != 1) return std::nullopt;
  return CachePair{static_cast<std::size_t>(input), static_cast<std::size_t>(output)};
}

OpenLengths open_lengths(Graph& graph) {
  OpenLengths result{0, std::vector<bool>(graph.nodes.size())};
  if (std::ranges::none_of(graph.nodes, is_cached_attention)) return result;
  const std::vector<bool> early = find_preamble(graph);
  const auto planned =
      std::ranges::stable_partition(graph.nodes, [&](const Node& node) { return early[node.outputs[0]]; });
  result.preamble_end = graph.nodes.size() - planned.size();

  std::vector<int> uses = count_uses(graph);
  for (const Node& node : std::span(graph.nodes).first(result.preamble_end)) {
    if (node.op->reads_only_shapes()) --uses[node.inputs[0]];
  }
  for (std::size_t index = result.preamble_end; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (!is_cached_attention(node) ||
        (node.input(kTotalLength) != kNoValue && !early[node.input(kTotalLength)]))
      continue;
    std::vector<CachePair> pairs;
    for (const std::size_t i : {0, 1}) {
      const ValueId present = node.outputs[CachedAttention::kPresentKey + i];
      if (const auto pair = cache_pair(graph, uses, node.input(kPastKey + i), present))
        pairs.push_back(*pair);
    }
    result.is_open[index] = pairs.size() == 2;
    if (result.is_open[index]) std::ranges::copy(pairs, std::back_inserter(result.caches));
  }
  return result;
}

}  // namespace blocq

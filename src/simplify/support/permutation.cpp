#include "simplify/support/permutation.h"

#include <algorithm>
#include <numeric>

#include "base/limits.h"

namespace blocq {

std::optional<Ints> permutation_of(const GraphView& graph, const Node& node) {
  if (!node.op->is("Transpose")) return std::nullopt;
  const ShapeFacts data = graph.facts(node.inputs[0]);
  const Ints* given = node.op->spec().attributes.find<Ints>("perm");
  if (given ? std::ssize(*given) > limits::kMaxRank : !data.exact) return std::nullopt;
  Ints reversed(data.exact ? data.min_rank : std::ssize(*given));
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  if (!given) return reversed;
  if (!std::ranges::is_permutation(*given, reversed)) return std::nullopt;
  return *given;
}

}  // namespace blocq

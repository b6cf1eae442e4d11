#include "ir/traits.h"

#include <algorithm>

#include "base/limits.h"

namespace blocq {

ShapeFacts ShapeFacts::of_rank(std::int64_t rank, std::int64_t size) {
  return rank >= 0 && rank <= limits::kMaxRank ? ShapeFacts{rank, true, size} : ShapeFacts{};
}

ShapeFacts ShapeFacts::of_broadcast(ShapeFacts a, ShapeFacts b) {
  return {std::max(a.min_rank, b.min_rank), a.exact && b.exact, a.size == 1 && b.size == 1 ? 1 : -1};
}

ShapeFacts ShapeFacts::of_matmul(ShapeFacts a, ShapeFacts b) {
  return a.min_rank >= 2 && b.min_rank >= 2 ? of_broadcast(a, b).rank_only() : ShapeFacts{};
}

ShapeFacts InputFacts::broadcast_from(std::size_t first, ShapeFacts facts) const {
  for (std::size_t i = first; i < size(); ++i) facts = ShapeFacts::of_broadcast(facts, (*this)[i]);
  return facts;
}

Traits Op::traits() const { return {}; }

ShapeFacts Op::result_facts(const InputFacts& inputs, std::size_t output) const {
  if (output > 0) return {};
  const Traits stated = traits();
  if (stated.elementwise == Elementwise::AllInputs) return inputs.broadcast_from(1, inputs[0]);
  if (stated.elementwise == Elementwise::FirstInput) return inputs[0];
  return stated.keeps_rank ? inputs[0].rank_only() : ShapeFacts{};
}

std::optional<Restatement> Op::for_permuted_axes(const Ints& /*order*/, Inputs /*inputs*/) const {
  if (!traits().ignores_order) return std::nullopt;
  return Restatement{spec(), {}};
}

}  // namespace blocq

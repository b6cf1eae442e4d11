#include "ops/attention/rotary.h"

#include "base/limits.h"
#include "partition/patterns/patterns.h"
#include "partition/patterns/slices.h"
#include "rewrite/pattern.h"
#include "simplify/support/permutation.h"

namespace blocq {
namespace {

using namespace pattern;  // NOLINT(google-build-using-namespace)

enum Capture : std::uint8_t { kX, kCosines, kSines, kBack, kFront, kTurned };

Pattern make_pattern() {
  const Pattern turned = op("Concat", {op("Neg", {any(kBack)}), any(kFront)}).as(kTurned);
  const Pattern x = any(kX);
  return x * any(kCosines) + turned * any(kSines);
}

}  // namespace

Outcome fuse_rotary(const GraphView& graph, const Node& node) {
  if (!node.op->is("Add") || graph.type_of(node.outputs[0]) != DType::Float32) return {};
  static const Pattern rotary = make_pattern();
  const auto found = match(graph, rotary, node);
  if (!found || !is_private(graph, *found)) return {};
  const Node& concat = *graph.producer((*found)[kTurned]);
  const std::int64_t axis = integer_attribute(concat, "axis", 0);
  const auto front = last_axis_slice(graph, (*found)[kFront]);
  const auto back = last_axis_slice(graph, (*found)[kBack]);
  if (concat.inputs.size() != 2 || (axis != 3 && axis != -1) || !front || !back) return {};

  // The match cannot tell the data from the cosines, but the slices can.
  ValueId data = (*found)[kX];
  ValueId cosines = (*found)[kCosines];
  if (cosines == front->data) std::swap(data, cosines);
  const bool to_the_end = back->end.is_constant() && back->end.times >= limits::kMaxElements;
  const bool cuts_in_two = front->data == data && back->data == data && front->start == Size::constant(0) &&
                           front->end == back->start && to_the_end;
  const bool in_halves = front->end == Size{data, 3, 1, 2};
  if (!cuts_in_two || !(in_halves || (front->end.is_constant() && front->end.times >= 0))) return {};
  if (!graph.facts(data).has_rank(4) || !graph.facts(node.outputs[0]).has_rank(4)) return {};

  FusedRotary::Params params{in_halves ? -1 : front->end.times};
  if (const Node* swap = graph.producer(data, "Transpose");
      swap && permutation_of(graph, *swap) == Ints{0, 2, 1, 3}) {
    params.swaps = true;
    data = swap->inputs[0];
  }
  return substitute(graph, node, node, std::make_shared<FusedRotary>(params),
                    {data, cosines, (*found)[kSines]});
}

}  // namespace blocq

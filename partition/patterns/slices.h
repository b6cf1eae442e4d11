#pragma once

#include <optional>

#include "rewrite/sizes.h"

namespace blocq {

/// What a Slice keeps of its input.
struct LastAxisSlice {
  ValueId data = kNoValue;
  Size start;
  Size end;
};

/// Empty unless `value` is a Slice along the last of 4 axes alone, in steps of 1.
inline std::optional<LastAxisSlice> last_axis_slice(const GraphView& graph, ValueId value) {
  const Node* slice = graph.producer(value, "Slice");
  if (!slice) return std::nullopt;
  const auto start = size_in(graph, slice->input(1));
  const auto end = size_in(graph, slice->input(2));
  const auto axis = size_in(graph, slice->input(3));
  const bool every = slice->input(4) == kNoValue || size_in(graph, slice->input(4)) == Size::constant(1);
  if (!start || !end || !every || (axis != Size::constant(3) && axis != Size::constant(-1)))
    return std::nullopt;
  return LastAxisSlice{slice->inputs[0], *start, *end};
}

}  // namespace blocq

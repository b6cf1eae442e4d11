#pragma once

#include <optional>
#include <vector>

#include "rewrite/graph_view.h"

// Exporters compute shapes in the graph. This follows such arithmetic back to the axes that it reads, so that
// a rule can prove what a Reshape, Expand or Slice does in every call.
namespace blocq {

/// shape(of)[axis] * times / over, or the constant `times` if `of` is kNoValue.
struct Size {
  ValueId of = kNoValue;
  std::int64_t axis = 0;
  std::int64_t times = 1;
  std::int64_t over = 1;

  static Size constant(std::int64_t number) { return {.times = number}; }
  bool is_constant() const { return of == kNoValue; }
  bool operator==(const Size&) const = default;
};

/// The elements of a short list of integers, if each is such a size.
std::optional<std::vector<Size>> sizes_in(const GraphView& graph, ValueId list);
/// The same for a list of one.
std::optional<Size> size_in(const GraphView& graph, ValueId list);

}  // namespace blocq

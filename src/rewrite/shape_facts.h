#pragma once

#include <cstdint>
#include <optional>

#include "ir/graph.h"

namespace blocq {

class GraphView;

/// What holds of a value's shape whatever the model is fed.
struct ShapeFacts {
  std::int64_t min_rank = 0;
  /// Whether the rank is min_rank itself.
  bool exact = false;
  /// The number of elements, or -1. It is followed only through scales and shape arithmetic.
  std::int64_t size = -1;

  bool has_rank(std::int64_t rank) const { return exact && min_rank == rank; }
  /// Whether an axis attribute is sure to name the last axis.
  bool is_last_axis(std::int64_t axis) const { return axis == -1 || (axis >= 0 && has_rank(axis + 1)); }
};

/// Of a constant or a graph input.
ShapeFacts declared_facts(const Value& value);
ShapeFacts infer_facts(const GraphView& graph, const Node& node, std::size_t output);

/// Whether an ONNX operator computes each element from the same element of its inputs, broadcast.
/// Clip and quantization, whose other inputs are parameters, are not among these.
bool is_elementwise(const Op& op);
/// The axes of a reduction, Squeeze or Unsqueeze under any opset, if they are constant.
std::optional<Ints> constant_axes(const GraphView& graph, const Node& node);

}  // namespace blocq

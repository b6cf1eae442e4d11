#pragma once

#include <cstdint>
#include <optional>

#include "ir/graph.h"
#include "ir/traits.h"

namespace blocq {

class GraphView;

/// What is known of the shape of a constant or a graph input.
ShapeFacts declared_facts(const Value& value);
/// Applies the operator's rank rule.
ShapeFacts infer_facts(const GraphView& graph, const Node& node, std::size_t output);

/// The axes of a reduction, Squeeze or Unsqueeze under any opset, if they are constant.
std::optional<Ints> constant_axes(const GraphView& graph, const Node& node);
/// Whether the ReduceMean that yields `mean` takes only the last axis, and keeps it.
bool averages_last_axis(const GraphView& graph, ValueId mean);

}  // namespace blocq

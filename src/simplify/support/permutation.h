#pragma once

#include <optional>

#include "rewrite/graph_view.h"

namespace blocq {

/// The permutation of a Transpose node, if it is known and valid.
std::optional<Ints> permutation_of(const GraphView& graph, const Node& node);

}  // namespace blocq

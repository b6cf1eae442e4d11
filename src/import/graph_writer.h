#pragma once

#include <string>

#include "ir/graph.h"

namespace blocq {

/// A graph without subgraphs as a serialized GraphProto. Values are named by their numbers, constants come
/// first as nodes, and each node has its opset as metadata. Unread outputs at the end of a node's list are
/// left out.
std::string write_graph(const Graph& graph);

}  // namespace blocq

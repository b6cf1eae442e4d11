#pragma once

#include <string_view>
#include <vector>

#include "ir/graph.h"

// The graphs inside a node: the branches of If, and the body of Loop or Scan.
namespace blocq {

struct NamedBody {
  /// Such as "then_branch".
  std::string_view name;
  const Graph* graph;
};

/// In the order of the operator's attributes, which every function here follows.
std::vector<NamedBody> bodies_of(const Op& op);
bool has_bodies(const Graph& graph);

/// Visits a graph, and then the bodies of its nodes at any depth.
void for_each_graph(const Graph& graph, FunctionRef<void(const Graph&)> visit);
/// Whether a node of the graph, or of a body at any depth, passes the test.
bool any_node(const Graph& graph, FunctionRef<bool(const Node&)> test);

/// Gives the node an operator with changed bodies, and leaves other holders of the old one alone. A pass
/// reaches deeper bodies by calling itself. An error names the node and the body, and leaves the node
/// unusable.
void change_bodies(Node& node, FunctionRef<void(Graph&)> change);
/// The same for each node that has any.
void change_bodies(Graph& graph, FunctionRef<void(Graph&)> change);

/// Makes equal constants of the graph and its bodies share memory. Each body is compiled apart, so several
/// may hold copies of one captured weight. Does nothing to a graph without bodies.
void share_equal_constants(Graph& graph);

}  // namespace blocq

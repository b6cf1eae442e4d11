#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "rewrite/patch.h"

namespace blocq {

/// A rule is asked about each node, and looks back from it at what feeds it.
struct Rule {
  std::string_view name;
  std::function<Outcome(const GraphView&, const Node&)> apply;
};

struct Pass {
  std::string_view name;
  /// The first that gives a patch wins. Reasons for declining are noted on the node.
  std::vector<Rule> rules;
  /// Whether the rules are asked about the nodes that they add. If so, they must not undo one another.
  bool revisit = true;
};

/// Sweeps the graph once, in order, and verifies it if it changed. An error names the pass, the rule and the
/// node, and leaves the graph unusable.
void run_pass(Graph& graph, const Pass& pass);

}  // namespace blocq

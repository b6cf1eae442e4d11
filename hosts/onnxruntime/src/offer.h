#pragma once

#include <string>
#include <vector>

#include "host_graph.h"
#include "options.h"
#include "part.h"

namespace blocq::ort {

/// What Blocq makes of one graph that the host offers.
struct Answer {
  struct Taken {
    Group group;
    LoadedPart part;
  };

  std::vector<Taken> taken;
  /// For each node, why Blocq cannot take it. Empty if it could.
  std::vector<std::string> refusals;
  /// Why nothing was taken, if so.
  std::string reason;
  /// The errors of groups that were chosen but did not load.
  std::vector<std::string> failures;
};

/// Groups are loaded now, while one that fails can still be left to the host.
Answer answer_offer(const HostGraph& graph, const Settings& settings);

/// Whether no provider has taken the node. The host offers a graph again after it expands functions, and
/// still lists the nodes that are taken.
bool is_free(const HostGraph::Node& node);

}  // namespace blocq::ort

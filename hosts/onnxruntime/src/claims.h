#pragma once

#include <vector>

#include "blocq/survey.h"
#include "host_graph.h"
#include "options.h"

namespace blocq::ort {

/// A cheap test of whether the node could be a reason to claim a group. If no node passes, the graph is not
/// surveyed.
bool may_start_group(const HostGraph::Node& node, const Settings& settings);

/// The groups of nodes to take from the host, given a survey of each node. They come in an order in which
/// they can run, and no path between two nodes of a group leaves it.
///
/// Light nodes are taken along with the layers around them, even if they would run on Blocq's fallback: each
/// return to the host costs a change of layout, and ends what Blocq can fuse.
std::vector<Group> choose_groups(const HostGraph& graph, const std::vector<NodeSurvey>& surveys,
                                 const Settings& settings);

}  // namespace blocq::ort

#pragma once

#include <cstddef>
#include <vector>

#include "blocq/survey.h"

namespace blocq::ort {

struct Candidate {
  NodeSurvey survey;
  /// The earlier nodes that feed this one.
  std::vector<std::size_t> feeders;
  /// Whether it reads something that is neither a constant nor another node's result.
  bool reads_input = false;
};

/// The groups of nodes to take from the host, which come in an order in which they can run. No path between
/// two nodes of a group leaves it.
///
/// Light nodes are taken along with the layers around them, even if they would run on Blocq's fallback: each
/// return to the host costs a change of layout, and sets the two thread pools against each other.
std::vector<std::vector<std::size_t>> choose_groups(const std::vector<Candidate>& nodes,
                                                    const Options& options);

}  // namespace blocq::ort

#include "claims.h"

#include <algorithm>
#include <map>

namespace blocq::ort {
namespace {

/// With fewer float weights than this, a group does not repay the cost of leaving the host.
constexpr std::int64_t kLeastWeights = 16384;
constexpr int kUnread = -2;
constexpr int kHost = -1;

// Blocq must see a layer in order to refuse it.
bool checks_layers(const Options& options) {
  return options.require_offload || options.require_quantized > 0;
}

bool is_wanted(const NodeSurvey& node, const Options& options) {
  if (!node.supported) return false;
  // The host is faster than the fallback at float layers, but may be wrong at quantized ones.
  const bool slower = node.heavy && node.placement == Placement::Fallback;
  return !slower || node.quantized || checks_layers(options);
}

std::vector<bool> find_constants(const std::vector<Candidate>& nodes) {
  std::vector<bool> constant(nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    constant[i] = !nodes[i].reads_input && !nodes[i].survey.heavy &&
                  std::ranges::all_of(nodes[i].feeders, [&](std::size_t feeder) { return constant[feeder]; });
  }
  return constant;
}

/// A node's level is the most times that a path to it passes from Blocq to the host. Constants get none yet.
std::vector<int> find_levels(const std::vector<Candidate>& nodes, const std::vector<bool>& wanted,
                             const std::vector<bool>& constant) {
  std::vector<int> levels(nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const std::size_t feeder : nodes[i].feeders) {
      if (!constant[feeder])
        levels[i] = std::max(levels[i], levels[feeder] + (wanted[feeder] && !wanted[i] ? 1 : 0));
    }
  }
  for (std::size_t i = 0; i < nodes.size(); ++i)
    levels[i] = !wanted[i] ? kHost : constant[i] ? kUnread : levels[i];
  return levels;
}

/// A weight must be dequantized in the group that reads it, or Blocq would not see that it is constant.
void place_constants(const std::vector<Candidate>& nodes, const std::vector<bool>& constant,
                     std::vector<int>& levels) {
  for (std::size_t i = nodes.size(); i-- > 0;) {
    if (levels[i] == kUnread) levels[i] = kHost;
    for (const std::size_t feeder : nodes[i].feeders) {
      if (constant[feeder])
        levels[feeder] = levels[feeder] == kUnread ? levels[i] : std::min(levels[feeder], levels[i]);
    }
  }
}

bool is_worth_taking(const std::vector<Candidate>& nodes, const std::vector<std::size_t>& group,
                     const Options& options) {
  std::int64_t weights = 0;
  for (const std::size_t index : group) {
    const NodeSurvey& node = nodes[index].survey;
    if (node.quantized || (node.heavy && checks_layers(options))) return true;
    weights += node.weight_size;
  }
  return weights >= kLeastWeights;
}

}  // namespace

std::vector<std::vector<std::size_t>> choose_groups(const std::vector<Candidate>& nodes,
                                                    const Options& options) {
  std::vector<bool> wanted(nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) wanted[i] = is_wanted(nodes[i].survey, options);
  const std::vector<bool> constant = find_constants(nodes);
  std::vector<int> levels = find_levels(nodes, wanted, constant);
  place_constants(nodes, constant, levels);

  std::map<int, std::vector<std::size_t>> by_level;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (levels[i] != kHost) by_level[levels[i]].push_back(i);
  }
  std::vector<std::vector<std::size_t>> groups;
  for (auto& [level, group] : by_level) {
    if (is_worth_taking(nodes, group, options)) groups.push_back(std::move(group));
  }
  return groups;
}

}  // namespace blocq::ort

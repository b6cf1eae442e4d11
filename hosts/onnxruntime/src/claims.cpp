#include "claims.h"

#include <algorithm>
#include <map>

namespace blocq::ort {
namespace {

/// With fewer float weights than this, a group does not repay the cost of leaving the host.
constexpr std::int64_t kLeastFloatWeights = 16384;
/// Float layers are taken along while they have at most this many weights for each quantized one.
constexpr std::int64_t kMostFloatWeightsPerQuantized = 8;
/// The fallback takes microseconds over a layer whose tensors have at most this many elements.
constexpr std::int64_t kTinyTensor = 1024;
/// Levels that are not groups: a constant node whose readers are not placed yet, and a node that the host
/// keeps.
constexpr int kUnread = -2;
constexpr int kHost = -1;

using Surveys = std::vector<NodeSurvey>;

std::int64_t count_weights(const Surveys& surveys, const Group& group, bool quantized) {
  std::int64_t weights = 0;
  for (const std::size_t index : group) {
    if (surveys[index].supported && surveys[index].quantized == quantized)
      weights += surveys[index].weight_size;
  }
  return weights;
}

/// Blocq is no faster than the host at float layers. Where they are most of the work, taking them would risk
/// more than the quantized ones gain.
bool takes_float_layers(const HostGraph& graph, const Surveys& surveys, const Settings& settings) {
  const Group all = graph.all();
  return settings.wants_float_layers() ||
         count_weights(surveys, all, false) <
             kLeastFloatWeights + kMostFloatWeightsPerQuantized * count_weights(surveys, all, true);
}

bool is_tiny(const HostGraph::Node& node) {
  const auto has_few_elements = [](const auto& link) {
    const std::optional<std::vector<Dim>> shape = describe(link.value, Detail::Sizes).shape;
    if (!shape || !std::ranges::all_of(*shape, &Dim::known)) return false;
    double elements = 1;
    for (const Dim& dim : *shape) elements *= static_cast<double>(dim.size);
    return elements <= kTinyTensor;
  };
  return std::ranges::all_of(node.inputs, has_few_elements) &&
         std::ranges::all_of(node.outputs, has_few_elements);
}

std::vector<bool> find_wanted(const HostGraph& graph, const Surveys& surveys, const Settings& settings) {
  const bool float_too = takes_float_layers(graph, surveys, settings);
  const auto is_wanted = [&](const NodeSurvey& survey, const HostGraph::Node& node) {
    if (!survey.heavy || settings.checks_layers()) return true;
    if (survey.placement != Placement::Fallback) return survey.quantized || float_too;
    // The fallback is exact where the host may saturate, but it is much slower.
    return survey.quantized && (!settings.options.offload || is_tiny(node));
  };
  std::vector<bool> wanted(surveys.size());
  for (std::size_t i = 0; i < surveys.size(); ++i)
    wanted[i] = surveys[i].supported && is_wanted(surveys[i], graph.nodes()[i]);
  return wanted;
}

/// Leaves to the host the DequantizeLinear and QuantizeLinear nodes around its own nodes, since it needs them
/// to run those nodes in 8 bits.
std::vector<bool> without_host_quantization(const HostGraph& graph, const std::vector<bool>& wanted) {
  const auto stays = [&](std::size_t index) { return !wanted[index]; };
  const auto is_dequantized = [&](const HostGraph::Input& input) {
    return input.producer && graph.nodes()[*input.producer].type == "DequantizeLinear";
  };
  std::vector<bool> result = wanted;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const HostGraph::Node& node = graph.nodes()[i];
    if (node.inputs.empty() || node.outputs.empty()) continue;
    const std::vector<std::size_t>& readers = node.outputs[0].readers;
    if (node.type == "DequantizeLinear" && !readers.empty() && std::ranges::all_of(readers, stays))
      result[i] = false;
    const std::optional<std::size_t> feeder = node.inputs[0].producer;
    if (node.type == "QuantizeLinear" && feeder && stays(*feeder) &&
        std::ranges::any_of(graph.nodes()[*feeder].inputs, is_dequantized))
      result[i] = false;
  }
  return result;
}

std::vector<bool> find_constants(const HostGraph& graph, const Surveys& surveys) {
  std::vector<bool> constant(surveys.size());
  const auto is_constant = [&](const HostGraph::Input& input) {
    return input.constant || (input.producer && constant[*input.producer]);
  };
  for (std::size_t i = 0; i < surveys.size(); ++i)
    constant[i] = !surveys[i].heavy && std::ranges::all_of(graph.nodes()[i].inputs, is_constant);
  return constant;
}

/// A node's level is the largest number of times that any path to it passes from Blocq to the host. The nodes
/// of one level form a group. The host's nodes get kHost, and constant ones kUnread until place_constants().
std::vector<int> find_levels(const HostGraph& graph, const std::vector<bool>& wanted,
                             const std::vector<bool>& constant) {
  std::vector<int> levels(wanted.size());
  for (std::size_t i = 0; i < levels.size(); ++i) {
    for (const HostGraph::Input& input : graph.nodes()[i].inputs) {
      if (const std::optional<std::size_t> feeder = input.producer; feeder && !constant[*feeder])
        levels[i] = std::max(levels[i], levels[*feeder] + (wanted[*feeder] && !wanted[i] ? 1 : 0));
    }
  }
  for (std::size_t i = 0; i < levels.size(); ++i)
    levels[i] = !wanted[i] ? kHost : constant[i] ? kUnread : levels[i];
  return levels;
}

/// Moves each DequantizeLinear to the group of its first reader, which could not run as a quantized layer
/// without it.
void place_dequantizations(const HostGraph& graph, std::vector<int>& levels) {
  for (std::size_t i = 0; i < levels.size(); ++i) {
    const HostGraph::Node& node = graph.nodes()[i];
    if (levels[i] < 0 || node.type != "DequantizeLinear" || node.outputs.empty()) continue;
    const std::vector<std::size_t>& readers = node.outputs[0].readers;
    const auto first =
        std::ranges::min_element(readers, {}, [&](std::size_t reader) { return levels[reader]; });
    if (first != readers.end()) levels[i] = std::max(levels[i], levels[*first]);
  }
}

/// A weight must be dequantized in the group that reads it, or Blocq would not see that it is constant.
void place_constants(const HostGraph& graph, const std::vector<bool>& constant, std::vector<int>& levels) {
  for (std::size_t i = levels.size(); i-- > 0;) {
    if (levels[i] == kUnread) levels[i] = kHost;
    for (const HostGraph::Input& input : graph.nodes()[i].inputs) {
      if (const std::optional<std::size_t> feeder = input.producer; feeder && constant[*feeder])
        levels[*feeder] = levels[*feeder] == kUnread ? levels[i] : std::min(levels[*feeder], levels[i]);
    }
  }
}

bool is_worth_taking(const Surveys& surveys, const Group& group, const Settings& settings) {
  const auto decides = [&](std::size_t index) {
    return surveys[index].quantized || (surveys[index].heavy && settings.checks_layers());
  };
  return std::ranges::any_of(group, decides) ||
         (settings.wants_float_layers() && count_weights(surveys, group, false) >= kLeastFloatWeights);
}

}  // namespace

bool may_start_group(const HostGraph::Node& node, const Settings& settings) {
  const auto is_narrow = [](const HostGraph::Input& input) {
    const std::optional<DType> type = type_of(input.value);
    return type && type != DType::Bool && element_size(*type) == 1;
  };
  return settings.wants_float_layers() || std::ranges::any_of(node.inputs, is_narrow);
}

std::vector<Group> choose_groups(const HostGraph& graph, const Surveys& surveys, const Settings& settings) {
  const std::vector<bool> wanted = without_host_quantization(graph, find_wanted(graph, surveys, settings));
  const std::vector<bool> constant = find_constants(graph, surveys);
  std::vector<int> levels = find_levels(graph, wanted, constant);
  place_dequantizations(graph, levels);
  place_constants(graph, constant, levels);

  std::map<int, Group> by_level;
  for (std::size_t i = 0; i < levels.size(); ++i) {
    if (levels[i] != kHost) by_level[levels[i]].push_back(i);
  }
  std::vector<Group> groups;
  for (auto& [level, group] : by_level) {
    if (is_worth_taking(surveys, group, settings)) groups.push_back(std::move(group));
  }
  return groups;
}

}  // namespace blocq::ort

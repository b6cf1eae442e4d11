#include "offer.h"

#include <algorithm>
#include <memory>

#include "blocq/text.h"
#include "claims.h"

namespace blocq::ort {
namespace {

constexpr const char* kNoQuantizedLayer =
    "it has no quantized layer; the option float_layers has Blocq take large float ones";

void refuse(NodeSurvey& node, std::string reason) {
  node.supported = false;
  node.reason = std::move(reason);
}

std::vector<NodeSurvey> with_host_limits(const HostGraph& graph, std::vector<NodeSurvey> surveys) {
  for (std::size_t i = 0; i < surveys.size(); ++i) {
    if (!is_free(graph.nodes()[i])) {
      refuse(surveys[i], "it is taken already");
    } else if (std::string reason = reason_to_keep(graph.nodes()[i]); !reason.empty()) {
      refuse(surveys[i], std::move(reason));
    }
  }
  return surveys;
}

/// Refusing a node changes the groups' boundaries, so the groups are chosen again until none has misfits.
std::vector<Group> choose_fitting_groups(const HostGraph& graph, std::vector<NodeSurvey>& surveys,
                                         const Settings& settings) {
  while (true) {
    std::vector<Group> groups = choose_groups(graph, surveys, settings);
    bool all_fit = true;
    for (const Group& group : groups) {
      for (const std::size_t index : graph.misfits(group)) {
        refuse(surveys[index], "it would share a sequence or a 4-bit tensor with the host");
        all_fit = false;
      }
    }
    if (all_fit) return groups;
  }
}

std::string why_no_groups(const HostGraph& graph, const std::vector<NodeSurvey>& surveys,
                          const Settings& settings) {
  for (std::size_t i = 0; i < surveys.size(); ++i) {
    const NodeSurvey& node = surveys[i];
    const bool is_slow = node.quantized && node.placement == Placement::Fallback;
    if (is_slow || (!node.supported && may_start_group(graph.nodes()[i], settings)))
      return "node " + quote(graph.nodes()[i].node.GetName()) + " (" + graph.nodes()[i].type +
             "): " + node.reason;
  }
  return settings.wants_float_layers() ? "it has no quantized layer and no large float one"
                                       : kNoQuantizedLayer;
}

}  // namespace

bool is_free(const HostGraph::Node& node) {
  const char* owner = nullptr;
  Ort::ThrowOnError(Ort::GetApi().Node_GetEpName(node.node, &owner));
  return !owner || *owner == '\0';
}

Answer answer_offer(const HostGraph& graph, const Settings& settings) {
  Answer answer;
  const auto is_of_interest = [&](const HostGraph::Node& node) {
    return is_free(node) && may_start_group(node, settings);
  };
  if (std::ranges::none_of(graph.nodes(), is_of_interest)) return {.reason = kNoQuantizedLayer};

  auto whole = std::make_unique<Part>(graph, graph.all(), settings);
  std::vector<NodeSurvey> surveys = with_host_limits(graph, whole->nodes());
  std::vector<Group> groups = choose_fitting_groups(graph, surveys, settings);
  if (groups.empty()) answer.reason = why_no_groups(graph, surveys, settings);
  for (NodeSurvey& node : surveys) answer.refusals.push_back(node.supported ? "" : std::move(node.reason));

  for (Group& group : groups) {
    // The host has no use for a node without outputs.
    if (graph.boundary(group).outputs.empty()) continue;
    if (group.size() < graph.nodes().size()) whole.reset();
    try {
      LoadedPart part = whole ? std::move(*whole).load() : Part(graph, group, settings).load();
      answer.taken.push_back({std::move(group), std::move(part)});
    } catch (const Error& error) {
      answer.failures.emplace_back(error.what());
    }
  }
  if (answer.taken.empty() && answer.reason.empty())
    answer.reason =
        answer.failures.empty() ? "no output needs its quantized layers" : answer.failures.front();
  return answer;
}

}  // namespace blocq::ort

#include "provider.h"

#include <algorithm>
#include <memory>

#include "blocq/text.h"
#include "fused_node.h"

namespace blocq::ort {
namespace {

bool leaves_work(const HostGraph& graph, const Answer& answer) {
  const auto is_work = [](const HostGraph::Node& node) {
    return is_free(node) && node.node.GetSubgraphs().empty();
  };
  auto left = static_cast<std::size_t>(std::ranges::count_if(graph.nodes(), is_work));
  for (const Answer::Taken& taken : answer.taken) left -= taken.group.size();
  return left > 0;
}

/// The host first offers a graph with the model's own functions unexpanded, and does not mark that offer. A
/// node of a custom domain may be such a call.
bool may_call_functions(const HostGraph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const HostGraph::Node& node) {
    const std::string domain = node.node.GetDomain();
    return !domain.empty() && !domain.starts_with("ai.onnx") && !domain.starts_with("com.microsoft");
  });
}

}  // namespace

Provider::Provider(Settings settings, const OrtLogger* logger)
    : OrtEp{}, settings_(std::move(settings)), logger_(logger) {
  ort_version_supported = ORT_API_VERSION;
  GetName = [](const OrtEp* /*self*/) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return status_of([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** /*graphs*/, const OrtNode** nodes, std::size_t count,
               OrtNodeComputeInfo** results, OrtNode** /*context_nodes*/) noexcept {
    return status_of([&] { static_cast<Provider*>(self)->compile(nodes, {results, count}); });
  };
  ReleaseNodeComputeInfos = [](OrtEp* /*self*/, OrtNodeComputeInfo** nodes, std::size_t count) noexcept {
    for (OrtNodeComputeInfo* node : std::span(nodes, count)) delete static_cast<FusedNode*>(node);
  };
  OnRunStart = [](OrtEp* self, const OrtRunOptions* /*options*/) noexcept {
    return status_of([&] { static_cast<Provider*>(self)->warn_if_idle(); });
  };
  IsConcurrentRunSupported = [](OrtEp* /*self*/, bool* supported) noexcept -> OrtStatus* {
    *supported = true;
    return nullptr;
  };
}

void Provider::claim(Ort::ConstGraph offered, OrtEpGraphSupportInfo* support) {
  parts_.clear();
  const HostGraph graph(offered);
  Answer answer;
  try {
    answer = answer_offer(graph, settings_);
  } catch (const std::exception& error) {
    answer.reason = answer.failures.emplace_back(error.what());
  }
  if (settings_.checks_layers() && !answer.failures.empty()) {
    // The host only logs an error that comes now, but fails on one that comes when it compiles.
    violation_ = answer.failures.front();
    const auto free = std::ranges::find_if(graph.nodes(), is_free);
    return take(graph, {static_cast<std::size_t>(free - graph.nodes().begin())}, support);
  }
  report(graph, answer);
  host_has_work_ |= leaves_work(graph, answer);
  for (Answer::Taken& taken : answer.taken) {
    take(graph, taken.group, support);
    parts_.push_back(std::move(taken.part));
  }
}

void Provider::take(const HostGraph& graph, const Group& group, OrtEpGraphSupportInfo* support) const {
  std::vector<const OrtNode*> members;
  members.reserve(group.size());
  for (const std::size_t index : group) members.push_back(graph.nodes().at(index).node);
  const OrtNodeFusionOptions fusion{.ort_version_supported = ORT_API_VERSION,
                                    .drop_constant_initializers = settings_.release_weights};
  Ort::ThrowOnError(
      Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, members.data(), members.size(), &fusion));
}

void Provider::report(const HostGraph& graph, const Answer& answer) {
  for (std::size_t i = 0; i < answer.refusals.size(); ++i) {
    if (answer.refusals[i].empty() || !is_free(graph.nodes()[i])) continue;
    log(ORT_LOGGING_LEVEL_INFO, "Blocq leaves node " + quote(graph.nodes()[i].node.GetName()) +
                                    " to the host: " + answer.refusals[i]);
  }
  for (const Answer::Taken& taken : answer.taken) {
    log(ORT_LOGGING_LEVEL_INFO, "Blocq takes " + std::to_string(taken.group.size()) + " of " +
                                    std::to_string(graph.nodes().size()) + " nodes as one");
    accounted_for_ = true;
  }
  // The host offers the main graph after its subgraphs.
  if (!accounted_for_ && !graph.graph().GetParentNode()) {
    why_idle_ = answer.reason;
    if (!may_call_functions(graph)) warn_if_idle();
    return;
  }
  for (const std::string& failure : answer.failures)
    log(ORT_LOGGING_LEVEL_WARNING, "Blocq leaves a part of this model to the host: " + failure);
}

void Provider::warn_if_idle() {
  if (!why_idle_.empty() && !accounted_for_.exchange(true))
    log(ORT_LOGGING_LEVEL_WARNING, "Blocq takes nothing of this model: " + why_idle_);
}

void Provider::compile(const OrtNode** nodes, std::span<OrtNodeComputeInfo*> results) {
  if (!violation_.empty()) throw Error(violation_);
  std::vector<std::unique_ptr<FusedNode>> compiled;
  compiled.reserve(results.size());
  for (const OrtNode* fused : std::span(nodes, results.size())) {
    const Ort::ConstNode node(fused);
    const std::string output = node.GetOutputs().at(0).GetName();
    const auto part = std::ranges::find_if(parts_, [&](const LoadedPart& loaded) {
      return std::ranges::count(loaded.session.outputs(), output, &ValueInfo::name) > 0;
    });
    if (part == parts_.end()) throw Error("Blocq has claimed no nodes that compute " + quote(output));
    compiled.push_back(
        std::make_unique<FusedNode>(std::move(*part), node, !settings_.release_weights, host_has_work_));
    parts_.erase(part);
  }
  for (std::size_t i = 0; i < results.size(); ++i) results[i] = compiled[i].release();
}

void Provider::log(OrtLoggingLevel level, const std::string& message) const {
  Ort::ThrowOnError(
      Ort::GetApi().Logger_LogMessage(logger_, level, message.c_str(), "blocq", 0, kProviderName));
}

}  // namespace blocq::ort

#include "provider.h"

#include <map>
#include <memory>

#include "blocq/text.h"
#include "claims.h"
#include "fused_node.h"
#include "onnx_writer.h"

namespace blocq::ort {
namespace {

/// Finds what feeds each node, and appends to `inputs` what the graph reads that is not constant.
std::vector<Candidate> link_nodes(const std::vector<Ort::ConstNode>& nodes, Values& inputs) {
  std::vector<Candidate> candidates(nodes.size());
  std::map<std::string, std::size_t> producers;
  std::set<std::string> listed;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const Ort::ConstValueInfo& input : all_inputs(nodes[i])) {
      if (!input || input.IsConstantInitializer()) continue;
      if (const auto found = producers.find(input.GetName()); found != producers.end()) {
        candidates[i].feeders.push_back(found->second);
        continue;
      }
      candidates[i].reads_input = true;
      if (listed.insert(input.GetName()).second) inputs.push_back(input);
    }
    for (const Ort::ConstValueInfo& output : nodes[i].GetOutputs()) {
      if (output) producers[output.GetName()] = i;
    }
  }
  return candidates;
}

/// The host asks again after it has expanded functions, and still lists the nodes that are taken.
bool is_free(Ort::ConstNode node) {
  const char* owner = nullptr;
  Ort::ThrowOnError(Ort::GetApi().Node_GetEpName(node, &owner));
  return !owner || *owner == '\0';
}

}  // namespace

Provider::Provider(Settings settings, const OrtLogger* logger)
    : OrtEp{}, settings_(std::move(settings)), logger_(logger) {
  ort_version_supported = ORT_API_VERSION;
  GetName = [](const OrtEp* /*self*/) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return status_of([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** nodes, std::size_t count,
               OrtNodeComputeInfo** results, OrtNode** /*context_nodes*/) noexcept {
    return status_of([&] { static_cast<const Provider*>(self)->compile(graphs, nodes, {results, count}); });
  };
  ReleaseNodeComputeInfos = [](OrtEp* /*self*/, OrtNodeComputeInfo** nodes, std::size_t count) noexcept {
    for (OrtNodeComputeInfo* node : std::span(nodes, count)) delete static_cast<FusedNode*>(node);
  };
  IsConcurrentRunSupported = [](OrtEp* /*self*/, bool* supported) noexcept -> OrtStatus* {
    *supported = true;
    return nullptr;
  };
}

void Provider::claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* support) {
  const std::vector<Ort::ConstNode> nodes = graph.GetNodes();
  if (nodes.empty()) return;
  Values inputs;
  std::vector<Candidate> candidates = link_nodes(nodes, inputs);
  model_inputs_.clear();
  for (const Ort::ConstValueInfo& input : graph.GetParentNode() ? Values{} : inputs)
    model_inputs_.insert(input.GetName());

  const OnnxWriter writer(graph, graph.GetOutputs());
  std::vector<NodeSurvey> surveys = survey(
      writer.write(describe_inputs(inputs, model_inputs_), constants_of(graph)).bytes(), settings_.options);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    NodeSurvey& node = candidates[i].survey = std::move(surveys.at(i));
    if (!node.supported)
      log(ORT_LOGGING_LEVEL_INFO,
          "Blocq leaves node " + quote(nodes[i].GetName()) + " to the host: " + node.reason);
    node.supported = node.supported && can_hand_over(nodes[i]) && is_free(nodes[i]);
  }
  for (const std::vector<std::size_t>& group : choose_groups(candidates, settings_.options)) {
    std::vector<const OrtNode*> members;
    members.reserve(group.size());
    for (const std::size_t index : group) members.push_back(nodes[index]);
    const OrtNodeFusionOptions fusion{.ort_version_supported = ORT_API_VERSION,
                                      .drop_constant_initializers = settings_.release_weights};
    Ort::ThrowOnError(
        Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, members.data(), members.size(), &fusion));
    log(ORT_LOGGING_LEVEL_INFO, "Blocq takes " + std::to_string(group.size()) + " of " +
                                    std::to_string(nodes.size()) + " nodes as one");
  }
}

void Provider::compile(const OrtGraph** graphs, const OrtNode** nodes,
                       std::span<OrtNodeComputeInfo*> results) const {
  std::vector<std::unique_ptr<FusedNode>> compiled;
  compiled.reserve(results.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    compiled.push_back(std::make_unique<FusedNode>(Ort::ConstGraph(graphs[i]), Ort::ConstNode(nodes[i]),
                                                   model_inputs_, settings_));
  }
  for (std::size_t i = 0; i < results.size(); ++i) results[i] = compiled[i].release();
}

void Provider::log(OrtLoggingLevel level, const std::string& message) const {
  Ort::ThrowOnError(
      Ort::GetApi().Logger_LogMessage(logger_, level, message.c_str(), "blocq", 0, kProviderName));
}

}  // namespace blocq::ort

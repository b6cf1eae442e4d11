#include "import/import.h"

#include <algorithm>
#include <unordered_set>

#include "blocq/survey.h"
#include "import/graph/graph_reader.h"
#include "import/nodes/schemas.h"

namespace blocq {
namespace {

std::vector<ValueInfo> overridable_inputs(const onnx::ModelProto& model, const Scope& scope) {
  // Before IR version 4, an initializer was a constant even though it was listed as an input.
  if (model.ir_version() < 4) return {};
  std::unordered_set<std::string_view> initializers;
  for (const auto& tensor : model.graph().initializer()) initializers.insert(tensor.name());
  for (const auto& tensor : model.graph().sparse_initializer()) initializers.insert(tensor.values().name());
  std::vector<ValueInfo> inputs;
  for (const auto& input : model.graph().input()) {
    if (initializers.erase(input.name()) == 0) continue;
    if (ValueInfo info = scope.declared(input.name()); info.type != DType::Undefined)
      inputs.push_back(std::move(info));
  }
  return inputs;
}

Metadata metadata_of(const onnx::ModelProto& model) {
  Metadata metadata{.producer_name = model.producer_name(),
                    .producer_version = model.producer_version(),
                    .graph_name = model.graph().name(),
                    .domain = model.domain(),
                    .description = model.doc_string(),
                    .graph_description = model.graph().doc_string(),
                    .version = model.model_version()};
  for (const auto& property : model.metadata_props()) metadata.properties[property.key()] = property.value();
  return metadata;
}

/// Whether a model was refused for something in it that Blocq lacks, and not for a fault or for its opset.
bool plugin_would_help(const onnx::ModelProto& model, std::string_view refusal) {
  const auto too_new = [](const auto& opset) {
    return canonical_domain(opset.domain()).empty() && opset.version() > newest_opset();
  };
  return refusal.find("not supported") != std::string_view::npos &&
         std::ranges::none_of(model.opset_import(), too_new);
}

Graph import_model(onnx::ModelProto& model, RawData raw, const ImportOptions& options,
                   std::vector<ValueInfo>* overridable) {
  // Opsets came with IR version 3.
  if (model.opset_import().empty() && model.ir_version() < 3) model.add_opset_import()->set_version(1);
  ModelContext context{TensorReader(std::move(raw), options), LocalFunctions(model)};
  Scope scope;
  scope.import_opsets(model.opset_import());
  try {
    if (!options.keep_unsupported) check_operators(model.graph(), context.functions);
    Graph graph = read_main_graph(context, scope, model.graph(), options);
    graph.metadata = metadata_of(model);
    if (overridable) *overridable = overridable_inputs(model, scope);
    return graph;
  } catch (const Error& error) {
    if (!plugin_would_help(model, error.what())) throw;
    fail(error.what(),
         ". Where ONNX Runtime supports this, Blocq's plugin for it can run the rest of the model");
  }
}

}  // namespace

Graph import_onnx(std::span<const std::byte> bytes, const ImportOptions& options,
                  std::vector<ValueInfo>* overridable) {
  google::protobuf::Arena arena;
  onnx::ModelProto& model = *google::protobuf::Arena::Create<onnx::ModelProto>(&arena);
  return import_model(model, parse_model(bytes, model), options, overridable);
}

int newest_supported_opset() { return newest_opset(); }

Graph import_onnx_text(std::string_view text) {
  onnx::ModelProto model;
  parse_model_text(text, model);
  return import_model(model, {}, {}, nullptr);
}

}  // namespace blocq

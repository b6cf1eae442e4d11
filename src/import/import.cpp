#include "import/import.h"

#include "import/graph_reader.h"
#include "import/schemas.h"

namespace blocq {
namespace {

Graph import_model(onnx::ModelProto& model, RawData raw, const ImportOptions& options) {
  // Opsets came with IR version 3.
  if (model.opset_import().empty() && model.ir_version() < 3) model.add_opset_import()->set_version(1);
  ModelContext context{TensorReader(std::move(raw), options), LocalFunctions(model)};
  if (!options.keep_unsupported) check_operators(model.graph(), context.functions);
  Scope scope;
  scope.import_opsets(model.opset_import());
  return read_main_graph(context, scope, model.graph(), options.keep_unsupported);
}

}  // namespace

Graph import_onnx(std::span<const std::byte> bytes, const ImportOptions& options) {
  google::protobuf::Arena arena;
  onnx::ModelProto& model = *google::protobuf::Arena::Create<onnx::ModelProto>(&arena);
  return import_model(model, parse_model(bytes, model), options);
}

Graph import_onnx_text(std::string_view text) {
  onnx::ModelProto model;
  parse_model_text(text, model);
  return import_model(model, {}, {});
}

}  // namespace blocq

#include "import/schemas.h"

#include <onnx/defs/parser.h>
#include <onnx/defs/schema.h>

#include <algorithm>

#include "base/text.h"

namespace blocq {
namespace {

bool has_body(const onnx::OpSchema& schema) {
  return schema.HasFunction() || schema.HasContextDependentFunction();
}

// A body names the opset that it is written in, so a later one serves if none is as old as the model.
int closest_version(const std::vector<int>& ascending, int opset) {
  const auto later = std::ranges::upper_bound(ascending, opset);
  return later == ascending.begin() ? *later : *(later - 1);
}

onnx::TypeProto type_proto(const ValueInfo& info) {
  onnx::TypeProto proto;
  if (info.type == DType::Undefined) return proto;
  proto.mutable_tensor_type()->set_elem_type(static_cast<int>(info.type));
  if (!info.shape) return proto;
  onnx::TensorShapeProto& shape = *proto.mutable_tensor_type()->mutable_shape();
  for (const Dim& dim : *info.shape) {
    auto& added = *shape.add_dim();
    if (dim.known()) added.set_dim_value(dim.size);
  }
  return proto;
}

onnx::FunctionProto build_body(const onnx::OpSchema& schema, const onnx::NodeProto& call, int opset,
                               std::span<const ValueInfo> inputs) {
  if (schema.HasFunction())
    return *schema.GetFunction(closest_version(schema.function_opset_versions(), opset));
  std::vector<onnx::TypeProto> types;
  for (const ValueInfo& input : inputs) types.push_back(type_proto(input));
  onnx::FunctionProto body;
  if (!schema.BuildContextDependentFunction(
          onnx::FunctionBodyBuildContextImpl(call, types), body,
          closest_version(schema.context_dependent_function_opset_versions(), opset))) {
    fail("the operator is not supported with these inputs and attributes");
  }
  return body;
}

}  // namespace

int newest_opset() { return onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second; }

bool has_function_body(const std::string& domain, const std::string& type) {
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(type, domain);
  return schema != nullptr && has_body(*schema);
}

std::vector<OperatorName> operators_with_function_bodies() {
  std::vector<OperatorName> names;
  for (const onnx::OpSchema& schema : onnx::OpSchemaRegistry::get_all_schemas()) {
    if (has_body(schema)) names.push_back({schema.domain(), schema.Name()});
  }
  return names;
}

onnx::FunctionProto function_body(const onnx::NodeProto& call, const std::string& domain, int opset,
                                  std::span<const ValueInfo> inputs) {
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(call.op_type(), opset, domain);
  if (!schema || !has_body(*schema)) fail("the operator is not supported in opset ", opset);
  onnx::FunctionProto body;
  try {
    // The builders of bodies trust that the call fits the schema.
    schema->Verify(call);
    body = build_body(*schema, call, opset, inputs);
  } catch (const std::exception& error) {
    fail(printable(error.what()));
  }
  for (const auto& [name, attribute] : schema->attributes()) {
    body.add_attribute(name);
    if (attribute.default_value.has_name()) *body.add_attribute_proto() = attribute.default_value;
  }
  return body;
}

void parse_model_text(std::string_view text, onnx::ModelProto& model) {
  const auto status = onnx::OnnxParser::Parse(model, std::string(text).c_str());
  if (!status.IsOK()) fail(status.ErrorMessage());
}

}  // namespace blocq

#include "import/nodes/schemas.h"

#include <onnx/defs/parser.h>
#include <onnx/defs/schema.h>

#include <algorithm>

#include "base/text.h"

namespace blocq {
namespace {

bool has_body(const onnx::OpSchema& schema) {
  return schema.HasFunction() || schema.HasContextDependentFunction();
}

// The newest version not after `opset`, or else the oldest. A newer body works too, since it declares its own
// opset.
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

// From data_ [batch, channels, length], taps_ [channels, 1, width] and bias_ to result_, all in float32.
constexpr std::string_view kDepthwiseByWindows = R"(
    zero_ = Constant<value_int = 0>()  one_ = Constant<value_int = 1>()
    last_axis_ = Constant<value_ints = [-1]>()
    lengths_ = Shape<start = 2>(data_)  length_ = Squeeze(lengths_)
    widths_ = Shape<start = 2>(taps_)  width_ = Squeeze(widths_)
    last_start_ = Sub(length_, width_)  count_ = Add(last_start_, one_)
    starts_ = Range(zero_, count_, one_)  start_column_ = Unsqueeze(starts_, last_axis_)
    offsets_ = Range(zero_, width_, one_)  places_ = Add(start_column_, offsets_)
    windows_ = Gather<axis = 2>(data_, places_)  products_ = Mul(windows_, taps_)
    sums_ = ReduceSum<keepdims = 0>(products_, last_axis_)
    bias_column_ = Unsqueeze(bias_, last_axis_)  result_ = Add(sums_, bias_column_)
)";

// ONNX defines CausalConvWithState by a Conv with one group per channel, so it needs the number of channels,
// which is known only for a constant weight. Otherwise that Conv is replaced by gathering and multiplying
// each window.
onnx::FunctionProto build_causal_conv(const onnx::OpSchema& schema, const onnx::NodeProto& call, int opset,
                                      std::vector<ValueInfo> inputs) {
  const bool channels_known = inputs.at(1).shape.has_value();
  if (!inputs[0].shape) inputs[0].shape = std::vector<Dim>(3);
  if (!channels_known) inputs[1].shape = std::vector<Dim>(3, Dim{1, {}});
  onnx::FunctionProto body = build_body(schema, call, opset, inputs);
  if (channels_known) return body;

  auto& nodes = *body.mutable_node();
  const auto conv = std::ranges::find(nodes, "Conv", &onnx::NodeProto::op_type);
  if (conv == nodes.end()) fail("the operator is not supported unless its weight is a constant");
  const std::string bias = conv->input_size() > 2 ? conv->input(2) : "zero_";
  const std::string text = str("{ data_ = Cast<to = 1>(", conv->input(0), ")  taps_ = Cast<to = 1>(",
                               conv->input(1), ")", "  bias_ = Cast<to = 1>(", bias, ")", kDepthwiseByWindows,
                               conv->output(0), " = CastLike(result_, ", conv->input(0), ") }");
  onnx::NodeList replacement;
  if (const auto status = onnx::OnnxParser::Parse(replacement, text.c_str()); !status.IsOK())
    fail(status.ErrorMessage());
  // The importer sorts a body's nodes, so their place does not matter.
  nodes.erase(conv);
  nodes.MergeFrom(replacement);
  return body;
}

}  // namespace

int newest_opset() {
  // Blocq implements this opset, even if the ONNX library that it is built with is older.
  constexpr int kNewestChecked = 28;
  return std::max(kNewestChecked,
                  onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second);
}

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
    body = call.op_type() == "CausalConvWithState"
               ? build_causal_conv(*schema, call, opset, {inputs.begin(), inputs.end()})
               : build_body(*schema, call, opset, inputs);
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

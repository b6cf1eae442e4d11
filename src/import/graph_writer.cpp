#include "import/graph_writer.h"

#include <onnx/defs/attr_proto_util.h>
#include <onnx/onnx_pb.h>

#include <type_traits>
#include <variant>

#include "ir/registry.h"

namespace blocq {
namespace {

std::string name_of(ValueId value) { return value == kNoValue ? "" : std::to_string(value); }

onnx::TensorProto to_proto(const Tensor& tensor) {
  if (tensor.type() == DType::Int4 || tensor.type() == DType::UInt4)
    fail("a constant of 4 bits cannot be written");
  onnx::TensorProto proto;
  proto.set_data_type(static_cast<int>(tensor.type()));
  proto.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
  proto.mutable_raw_data()->assign(tensor.data<char>(), tensor.byte_size());
  return proto;
}

onnx::AttributeProto to_proto(const std::string& name, const AttributeValue& attribute) {
  const auto convert = [&]<class T>(const T& value) -> onnx::AttributeProto {
    if constexpr (std::is_same_v<T, Subgraph>) {
      fail("the subgraph ", quote(name), " cannot be written");
    } else if constexpr (std::is_same_v<T, Tensor>) {
      return onnx::MakeAttribute(name, to_proto(value));
    } else {
      return onnx::MakeAttribute(name, value);
    }
  };
  return std::visit(convert, attribute);
}

void add_node(onnx::GraphProto& graph, const OpSpec& spec, std::span<const ValueId> inputs,
              std::span<const ValueId> outputs) {
  onnx::NodeProto& node = *graph.add_node();
  node.set_domain(spec.domain);
  node.set_op_type(spec.type);
  for (const ValueId input : inputs) node.add_input(name_of(input));
  for (const ValueId output : outputs) node.add_output(name_of(output));
  for (const auto& [name, value] : spec.attributes.entries()) *node.add_attribute() = to_proto(name, value);
  onnx::StringStringEntryProto& opset = *node.add_metadata_props();
  opset.set_key("opset");
  opset.set_value(std::to_string(spec.opset));
}

}  // namespace

std::string write_graph(const Graph& graph) {
  onnx::GraphProto proto;
  const std::vector<int> uses = count_uses(graph);
  for (const ValueId input : graph.inputs) proto.add_input()->set_name(name_of(input));
  for (const ValueId output : graph.outputs) proto.add_output()->set_name(name_of(output));
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (graph.constant(id) && uses[id] > 0)
      add_node(proto, {"", "Constant", kRewriteOpset, {{"value", *graph.constant(id)}}}, {}, {&id, 1});
  }
  for (const Node& node : graph.nodes) {
    std::span outputs(node.outputs);
    // How Split cuts depends on its number of outputs.
    while (outputs.size() > 1 && uses[outputs.back()] == 0 && !node.op->is("Split"))
      outputs = outputs.first(outputs.size() - 1);
    add_node(proto, node.op->spec(), node.inputs, outputs);
  }
  return proto.SerializeAsString();
}

}  // namespace blocq

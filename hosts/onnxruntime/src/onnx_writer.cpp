#include "onnx_writer.h"

#include <algorithm>
#include <optional>

namespace blocq::ort {
namespace {

// Field numbers from onnx.proto.
enum ModelField : std::uint8_t { kIrVersion = 1, kGraph = 7, kOpsetImport = 8 };
enum OpsetField : std::uint8_t { kOpsetDomain = 1, kOpsetVersion = 2 };
enum GraphField : std::uint8_t {
  kNode = 1,
  kInitializer = 5,
  kGraphInput = 11,
  kGraphOutput = 12,
  kValueInfo = 13
};
enum NodeField : std::uint8_t {
  kInput = 1,
  kOutput = 2,
  kNodeName = 3,
  kOpType = 4,
  kAttribute = 5,
  kDomain = 7
};
enum AttributeField : std::uint8_t {
  kName = 1,
  kFloat = 2,
  kInt = 3,
  kString = 4,
  kTensor = 5,
  kFloats = 7,
  kInts = 8,
  kStrings = 9,
  kKind = 20
};
enum TensorField : std::uint8_t {
  kDims = 1,
  kDataType = 2,
  kTensorName = 8,
  kRawData = 9,
  kDataLocation = 14
};
enum ValueField : std::uint8_t { kValueName = 1, kType = 2 };
enum TypeField : std::uint8_t { kTensorType = 1 };
enum TensorTypeField : std::uint8_t { kElementType = 1, kShape = 2 };
enum ShapeField : std::uint8_t { kDim = 1 };
enum DimField : std::uint8_t { kSize = 1, kSymbol = 2 };

/// Blocq supports no node in this domain, and so goes on as if the host had computed its results.
constexpr std::string_view kOpaqueDomain = "host";
constexpr std::int64_t kExternal = 1;

Message write_value(const ValueInfo& value) {
  Message message;
  message.add(kValueName, value.name);
  if (value.type == DType::Undefined) return message;
  Message tensor;
  tensor.add(kElementType, static_cast<std::int64_t>(value.type));
  if (value.shape) {
    Message shape;
    for (const Dim& dim : *value.shape)
      shape.add(kDim, dim.known() ? Message().add(kSize, dim.size) : Message().add(kSymbol, dim.symbol));
    tensor.add(kShape, shape);
  }
  return message.add(kType, Message().add(kTensorType, tensor));
}

Message write_tensor_header(std::string_view name, Ort::ConstValue value) {
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  Message message;
  for (const std::int64_t size : info.GetShape()) message.add(kDims, size);
  message.add(kDataType, static_cast<std::int64_t>(info.GetElementType())).add(kTensorName, name);
  return message;
}

Message write_tensor(std::string_view name, Ort::ConstValue value) {
  Message message = write_tensor_header(name, value);
  if (dtype_from_onnx(value.GetTensorTypeAndShapeInfo().GetElementType()))
    message.add(kRawData, bytes_of(value));
  return message;
}

template <class T>
void write_one(Ort::ConstOpAttr attribute, AttributeField field, Message& message) {
  T value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  message.add(field, value);
}

template <class T>
void write_list(Ort::ConstOpAttr attribute, AttributeField field, Message& message) {
  std::vector<T> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  for (const T& value : values) message.add(field, value);
}

/// Returns the field that it wrote. Throws for a kind of attribute that the host cannot give.
AttributeField write_attribute_value(Ort::ConstOpAttr attribute, Message& message) {
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_FLOAT:
      write_one<float>(attribute, kFloat, message);
      return kFloat;
    case ORT_OP_ATTR_INT:
      write_one<std::int64_t>(attribute, kInt, message);
      return kInt;
    case ORT_OP_ATTR_STRING:
      write_one<std::string>(attribute, kString, message);
      return kString;
    case ORT_OP_ATTR_FLOATS:
      write_list<float>(attribute, kFloats, message);
      return kFloats;
    case ORT_OP_ATTR_INTS:
      write_list<std::int64_t>(attribute, kInts, message);
      return kInts;
    case ORT_OP_ATTR_STRINGS:
      write_list<std::string>(attribute, kStrings, message);
      return kStrings;
    default:
      Ort::Value tensor(nullptr);
      Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(tensor));
      message.add(kTensor, write_tensor("", tensor.GetConst()));
      return kTensor;
  }
}

/// Empty if one cannot be read.
std::optional<std::vector<Message>> write_attributes(Ort::ConstNode node) {
  std::vector<Message> messages;
  try {
    for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
      Message& message = messages.emplace_back().add(kName, attribute.GetName());
      // AttributeProto numbers each kind one below the field that holds it.
      message.add(kKind, std::int64_t{write_attribute_value(attribute, message)} - 1);
    }
  } catch (const Ort::Exception&) {
    return std::nullopt;
  }
  return messages;
}

Message write_node(const HostGraph::Node& linked) {
  const Ort::ConstNode node = linked.node;
  Message message;
  for (const Ort::ConstValueInfo& input : all_inputs(node)) message.add(kInput, input ? input.GetName() : "");
  for (const Ort::ConstValueInfo& output : node.GetOutputs())
    message.add(kOutput, output ? output.GetName() : "");
  message.add(kNodeName, node.GetName()).add(kOpType, linked.type);
  const std::optional<std::vector<Message>> attributes =
      reason_to_keep(linked).empty() ? write_attributes(node) : std::nullopt;
  if (!attributes) return message.add(kDomain, kOpaqueDomain);
  for (const Message& attribute : *attributes) message.add(kAttribute, attribute);
  // ONNX Runtime departs from the specification in these operators. The attribute makes Blocq do the same.
  if (linked.type == "Resize" || linked.type == "MaxUnpool") {
    const std::int64_t kind = kInt - 1;
    message.add(kAttribute,
                Message().add(kName, "as_onnxruntime").add(kInt, std::int64_t{1}).add(kKind, kind));
  }
  return message.add(kDomain, node.GetDomain());
}

bool may_be_training(Ort::ConstNode dropout) {
  const Values inputs = dropout.GetInputs();
  if (inputs.size() < 3 || !inputs[2]) return false;
  if (!inputs[2].IsConstantInitializer()) return true;
  const Constant mode = Constant::of(inputs[2]);
  return !mode.value ||
         std::ranges::any_of(bytes_of(mode.value), [](std::byte b) { return b != std::byte{}; });
}

}  // namespace

std::string reason_to_keep(const HostGraph::Node& node) {
  if (!node.node.GetSubgraphs().empty()) return "the host offers its subgraphs on their own";
  if (!node.node.GetDomain().empty()) return "";
  if (const int version = node.node.GetSinceVersion(); version > newest_supported_opset()) {
    return "it is the " + node.type + " of opset " + std::to_string(version) +
           ", and the newest that Blocq has is " + std::to_string(newest_supported_opset());
  }
  if (node.type == "Bernoulli" || (node.type == "Dropout" && may_be_training(node.node)))
    return "Blocq would draw other random numbers";
  return "";
}

OnnxWriter::OnnxWriter(const HostGraph& graph, const Group& group, const Values& outputs) {
  header_.add(kIrVersion, graph.graph().GetOnnxIRVersion());
  for (const auto& [domain, version] : graph.graph().GetOperatorSets()) {
    // An operator that a newer opset has not changed means the same in the newest that Blocq has.
    const std::int64_t known =
        domain.empty() ? std::min<std::int64_t>(version, newest_supported_opset()) : version;
    header_.add(kOpsetImport, Message().add(kOpsetDomain, domain).add(kOpsetVersion, known));
  }
  for (const Ort::ConstValueInfo& output : outputs)
    nodes_.add(kGraphOutput, write_value(describe(output, Detail::Type)));
  for (const std::size_t index : group) {
    const HostGraph::Node& node = graph.nodes()[index];
    nodes_.add(kNode, write_node(node));
    // For the survey, which cannot work out the types that follow a node that Blocq lacks.
    for (const HostGraph::Output& output : node.outputs)
      nodes_.add(kValueInfo, write_value(describe(output.value, Detail::Type)));
  }
}

WrittenModel OnnxWriter::write(const std::vector<ValueInfo>& inputs,
                               const std::vector<Constant>& constants) const {
  WrittenModel model{header_, {}};
  Message graph = nodes_;
  for (const ValueInfo& input : inputs) graph.add(kGraphInput, write_value(input));
  for (const auto& [name, value, lasting] : constants) {
    if (!value) {
      graph.add(kGraphInput, Message().add(kValueName, name));
    } else if (const std::span<const std::byte> bytes = bytes_of(value); bytes.size() < kSmallestLent) {
      graph.add(kInitializer, write_tensor(name, value));
    } else {
      graph.add(kInitializer, write_tensor_header(name, value).add(kDataLocation, kExternal));
      model.constants.emplace(name, Survey::Constant{bytes, lasting});
    }
  }
  model.onnx.add(kGraph, graph);
  return model;
}

Message empty_model() {
  const Message type =
      Message().add(kTensorType, Message().add(kElementType, static_cast<std::int64_t>(DType::Float32)));
  const Message value = Message().add(kValueName, "x").add(kType, type);
  return Message()
      .add(kIrVersion, std::int64_t{8})
      .add(kOpsetImport, Message().add(kOpsetVersion, std::int64_t{17}))
      .add(kGraph, Message().add(kGraphInput, value).add(kGraphOutput, value));
}

}  // namespace blocq::ort

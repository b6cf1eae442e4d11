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
enum TensorField : std::uint8_t { kDims = 1, kDataType = 2, kTensorName = 8, kRawData = 9 };
enum ValueField : std::uint8_t { kValueName = 1, kType = 2 };
enum TypeField : std::uint8_t { kTensorType = 1 };
enum TensorTypeField : std::uint8_t { kElementType = 1, kShape = 2 };
enum ShapeField : std::uint8_t { kDim = 1 };
enum DimField : std::uint8_t { kSize = 1, kSymbol = 2 };

/// The host's subgraphs are offered to the plugin on their own, so Blocq is told not to take their owner.
constexpr std::string_view kOpaqueDomain = "host";

enum class Detail : std::uint8_t { Type, Rank, Sizes };

/// Empty unless the value is known to be a tensor of a type that Blocq has.
std::optional<DType> type_of(Ort::ConstValueInfo value) {
  const OrtTypeInfo* known = nullptr;
  if (!Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(value, &known)).IsOK() || !known) return std::nullopt;
  const Ort::ConstTypeInfo info(known);
  if (info.GetONNXType() != ONNX_TYPE_TENSOR) return std::nullopt;
  return dtype_from_onnx(info.GetTensorTypeAndShapeInfo().GetElementType());
}

ValueInfo describe(Ort::ConstValueInfo value, Detail detail) {
  ValueInfo described{value.GetName(), type_of(value).value_or(DType::Undefined), std::nullopt};
  if (described.type == DType::Undefined || detail == Detail::Type) return described;
  const Ort::ConstTensorTypeAndShapeInfo info = value.TypeInfo().GetTensorTypeAndShapeInfo();
  if (!info.HasShape()) return described;
  const Shape sizes = info.GetShape();
  const std::vector<const char*> symbols = info.GetSymbolicDimensions();
  std::vector<Dim>& dims = described.shape.emplace(sizes.size());
  for (std::size_t axis = 0; detail == Detail::Sizes && axis < sizes.size(); ++axis)
    dims[axis] = {sizes[axis], symbols[axis] ? symbols[axis] : ""};
  return described;
}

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

Message write_tensor(std::string_view name, Ort::ConstValue value) {
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  Message message;
  for (const std::int64_t size : info.GetShape()) message.add(kDims, size);
  message.add(kDataType, static_cast<std::int64_t>(info.GetElementType())).add(kTensorName, name);
  if (dtype_from_onnx(info.GetElementType())) message.add(kRawData, bytes_of(value));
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

/// Empty if the node has a subgraph, or another attribute that cannot be read.
std::optional<std::vector<Message>> write_attributes(Ort::ConstNode node) {
  if (!node.GetSubgraphs().empty()) return std::nullopt;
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

Message write_node(Ort::ConstNode node) {
  Message message;
  for (const Ort::ConstValueInfo& input : all_inputs(node)) message.add(kInput, input ? input.GetName() : "");
  for (const Ort::ConstValueInfo& output : node.GetOutputs())
    message.add(kOutput, output ? output.GetName() : "");
  message.add(kNodeName, node.GetName()).add(kOpType, node.GetOperatorType());
  const std::optional<std::vector<Message>> attributes = write_attributes(node);
  if (!attributes) return message.add(kDomain, kOpaqueDomain);
  for (const Message& attribute : *attributes) message.add(kAttribute, attribute);
  return message.add(kDomain, node.GetDomain());
}

}  // namespace

Values all_inputs(Ort::ConstNode node) {
  Values inputs = node.GetInputs();
  const Values implicit = node.GetImplicitInputs();
  inputs.insert(inputs.end(), implicit.begin(), implicit.end());
  return inputs;
}

bool can_hand_over(Ort::ConstNode node) {
  // The host packs two 4-bit values into a byte and Blocq does not, so only constants may have such types.
  const auto fits = [](const Ort::ConstValueInfo& value) {
    if (!value) return true;
    const std::optional<DType> type = type_of(value);
    return type && (value.IsConstantInitializer() || (type != DType::Int4 && type != DType::UInt4));
  };
  return node.GetSubgraphs().empty() && std::ranges::all_of(node.GetInputs(), fits) &&
         std::ranges::all_of(node.GetOutputs(), fits);
}

std::vector<ValueInfo> describe_inputs(const Values& values, const std::set<std::string>& model_inputs) {
  std::vector<ValueInfo> inputs;
  inputs.reserve(values.size());
  for (const Ort::ConstValueInfo& value : values)
    inputs.push_back(describe(value, model_inputs.contains(value.GetName()) ? Detail::Sizes : Detail::Rank));
  return inputs;
}

std::vector<Constant> constants_of(Ort::ConstGraph graph) {
  std::vector<Constant> constants;
  std::set<std::string> listed;
  // They are found through their readers, since a subgraph does not list those of outer graphs.
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    for (const Ort::ConstValueInfo& input : all_inputs(node)) {
      if (!input || !input.IsConstantInitializer() || !listed.insert(input.GetName()).second) continue;
      Ort::ConstValue value(nullptr);
      if (type_of(input)) Ort::ThrowOnError(input.GetInitializer(value));
      constants.push_back({input.GetName(), value && value.IsTensor() ? value : Ort::ConstValue(nullptr)});
    }
  }
  return constants;
}

std::string_view bytes_of(Ort::ConstValue value) {
  if (value.GetTensorTypeAndShapeInfo().GetElementCount() == 0) return {};
  return {static_cast<const char*>(value.GetTensorRawData()), value.GetTensorSizeInBytes()};
}

OnnxWriter::OnnxWriter(Ort::ConstGraph graph, const Values& outputs) {
  header_.add(kIrVersion, graph.GetOnnxIRVersion());
  for (const auto& [domain, version] : graph.GetOperatorSets())
    header_.add(kOpsetImport, Message().add(kOpsetDomain, domain).add(kOpsetVersion, version));
  for (const Ort::ConstValueInfo& output : outputs)
    nodes_.add(kGraphOutput, write_value(describe(output, Detail::Type)));
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    nodes_.add(kNode, write_node(node));
    // For survey(), which cannot work out the types that follow a node that Blocq lacks.
    for (const Ort::ConstValueInfo& output : node.GetOutputs()) {
      if (output) nodes_.add(kValueInfo, write_value(describe(output, Detail::Type)));
    }
  }
}

Message OnnxWriter::write(const std::vector<ValueInfo>& inputs,
                          const std::vector<Constant>& constants) const {
  Message graph = nodes_;
  for (const ValueInfo& input : inputs) graph.add(kGraphInput, write_value(input));
  for (const auto& [name, value] : constants) {
    if (value) {
      graph.add(kInitializer, write_tensor(name, value));
    } else {
      graph.add(kGraphInput, Message().add(kValueName, name));
    }
  }
  Message model = header_;
  model.add(kGraph, graph);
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

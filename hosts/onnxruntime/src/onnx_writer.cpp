#include "onnx_writer.h"

#include <algorithm>
#include <optional>

#include "blocq/tensor.h"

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

Message write_value(Ort::ConstValueInfo value, Detail detail) {
  Message message;
  message.add(kValueName, value.GetName());
  const std::optional<DType> type = type_of(value);
  if (!type) return message;
  Message tensor;
  tensor.add(kElementType, static_cast<std::int64_t>(*type));
  const Ort::ConstTensorTypeAndShapeInfo info = value.TypeInfo().GetTensorTypeAndShapeInfo();
  if (detail != Detail::Type && info.HasShape()) {
    const Shape sizes = info.GetShape();
    const std::vector<const char*> symbols = info.GetSymbolicDimensions();
    Message shape;
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
      Message dim;
      if (detail == Detail::Sizes && sizes[axis] >= 0) dim.add(kSize, sizes[axis]);
      if (detail == Detail::Sizes && sizes[axis] < 0 && symbols[axis]) dim.add(kSymbol, symbols[axis]);
      shape.add(kDim, dim);
    }
    tensor.add(kShape, shape);
  }
  return message.add(kType, Message().add(kTensorType, tensor));
}

Message write_tensor(std::string_view name, Ort::ConstValue value) {
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  Message message;
  for (const std::int64_t size : info.GetShape()) message.add(kDims, size);
  message.add(kDataType, static_cast<std::int64_t>(info.GetElementType())).add(kTensorName, name);
  if (dtype_from_onnx(info.GetElementType()) && info.GetElementCount() > 0) {
    message.add(kRawData, std::string_view(static_cast<const char*>(value.GetTensorRawData()),
                                           value.GetTensorSizeInBytes()));
  }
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

/// Constants are found through their readers, since a subgraph does not list those of outer graphs.
void write_constants(Ort::ConstNode node, std::set<std::string>& written, Message& graph) {
  for (const Ort::ConstValueInfo& input : all_inputs(node)) {
    if (!input || !input.IsConstantInitializer() || !written.insert(input.GetName()).second) continue;
    Ort::ConstValue value(nullptr);
    if (type_of(input)) Ort::ThrowOnError(input.GetInitializer(value));
    if (value && value.IsTensor()) {
      graph.add(kInitializer, write_tensor(input.GetName(), value));
    } else {
      graph.add(kGraphInput, Message().add(kValueName, input.GetName()));
    }
  }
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

Message to_onnx(Ort::ConstGraph graph, const Values& inputs, const Values& outputs,
                const std::set<std::string>& shaped) {
  Message body;
  for (const Ort::ConstValueInfo& input : inputs) {
    body.add(kGraphInput,
             write_value(input, shaped.contains(input.GetName()) ? Detail::Sizes : Detail::Rank));
  }
  for (const Ort::ConstValueInfo& output : outputs) body.add(kGraphOutput, write_value(output, Detail::Type));
  std::set<std::string> constants;
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    write_constants(node, constants, body);
    body.add(kNode, write_node(node));
    for (const Ort::ConstValueInfo& output : node.GetOutputs()) {
      if (output) body.add(kValueInfo, write_value(output, Detail::Rank));
    }
  }
  Message model;
  model.add(kIrVersion, graph.GetOnnxIRVersion());
  for (const auto& [domain, version] : graph.GetOperatorSets()) {
    model.add(kOpsetImport, Message().add(kOpsetDomain, domain).add(kOpsetVersion, version));
  }
  model.add(kGraph, body);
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

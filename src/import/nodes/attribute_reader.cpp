#include "import/nodes/attribute_reader.h"

#include "base/dtype.h"

namespace blocq {
namespace {

using Proto = onnx::AttributeProto;

// The first IR versions have no type field.
Proto::AttributeType type_of(const Proto& proto) {
  if (proto.type() != Proto::UNDEFINED) return proto.type();
  if (proto.has_f()) return Proto::FLOAT;
  if (proto.has_i()) return Proto::INT;
  if (proto.has_s()) return Proto::STRING;
  if (proto.has_t()) return Proto::TENSOR;
  if (!proto.floats().empty()) return Proto::FLOATS;
  return proto.strings().empty() ? Proto::INTS : Proto::STRINGS;
}

AttributeValue read_value(const Proto& proto, TensorReader& tensors) {
  switch (type_of(proto)) {
    case Proto::INT:
      return std::int64_t{proto.i()};
    case Proto::FLOAT:
      return proto.f();
    case Proto::STRING:
      return proto.s();
    case Proto::INTS:
      return Ints(proto.ints().begin(), proto.ints().end());
    case Proto::FLOATS:
      return Floats(proto.floats().begin(), proto.floats().end());
    case Proto::STRINGS:
      return Strings(proto.strings().begin(), proto.strings().end());
    case Proto::TENSOR:
      return tensors.read(proto.t());
    case Proto::SPARSE_TENSOR:
      return tensors.read(proto.sparse_tensor());
    default:
      fail("attributes of type ", Proto::AttributeType_Name(proto.type()), " are not supported");
  }
}

}  // namespace

AttributeValue read_attribute(std::string_view name, const Proto& proto, TensorReader& tensors) {
  try {
    return read_value(proto, tensors);
  } catch (const Error& error) {
    fail("attribute ", quote(name), ": ", error.what());
  }
}

Tensor read_constant(const AttributeProtos& attributes, TensorReader& tensors) {
  if (attributes.size() != 1) fail("it needs exactly one attribute, but has ", attributes.size());
  const auto& [name, proto] = *attributes.begin();
  if (name.starts_with("value_string")) fail("element type string is not supported");
  if (!name.starts_with("value") && name != "sparse_value")
    fail("attribute ", quote(name), " is not supported");
  const AttributeValue value = read_attribute(name, *proto, tensors);
  if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return make_scalar(*integer);
  if (const auto* number = std::get_if<float>(&value)) return make_scalar(*number);
  if (const auto* integers = std::get_if<Ints>(&value))
    return make_tensor({std::ssize(*integers)}, *integers);
  if (const auto* numbers = std::get_if<Floats>(&value)) return make_tensor({std::ssize(*numbers)}, *numbers);
  fail("element type string is not supported");
}

}  // namespace blocq

#include "values.h"

namespace blocq::ort {

Values all_inputs(Ort::ConstNode node) {
  Values inputs = node.GetInputs();
  const Values implicit = node.GetImplicitInputs();
  inputs.insert(inputs.end(), implicit.begin(), implicit.end());
  return inputs;
}

std::optional<DType> type_of(Ort::ConstValueInfo value) {
  const OrtTypeInfo* known = nullptr;
  if (!Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(value, &known)).IsOK() || !known) return std::nullopt;
  const Ort::ConstTypeInfo info(known);
  if (info.GetONNXType() != ONNX_TYPE_TENSOR) return std::nullopt;
  return dtype_from_onnx(info.GetTensorTypeAndShapeInfo().GetElementType());
}

bool can_pass(Ort::ConstValueInfo value) {
  // The host packs two 4-bit values into a byte, and Blocq does not.
  const std::optional<DType> type = type_of(value);
  return type && type != DType::Int4 && type != DType::UInt4;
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

std::span<const std::byte> bytes_of(Ort::ConstValue value) {
  if (value.GetTensorTypeAndShapeInfo().GetElementCount() == 0) return {};
  return {static_cast<const std::byte*>(value.GetTensorRawData()), value.GetTensorSizeInBytes()};
}

Constant Constant::of(Ort::ConstValueInfo initializer) {
  Ort::ConstValue value(nullptr);
  if (type_of(initializer)) Ort::ThrowOnError(initializer.GetInitializer(value));
  return {initializer.GetName(), value && value.IsTensor() ? value : Ort::ConstValue(nullptr)};
}

}  // namespace blocq::ort

#include "import/file/value_info.h"

#include <algorithm>
#include <cctype>

#include "base/limits.h"
#include "base/text.h"

namespace blocq {

DType supported_dtype(std::int32_t onnx_type) {
  if (const std::optional<DType> type = dtype_from_onnx(onnx_type)) return *type;
  if (!onnx::TensorProto::DataType_IsValid(onnx_type))
    fail("element type number ", onnx_type, " is not supported");
  std::string name(onnx::TensorProto::DataType_Name(static_cast<onnx::TensorProto::DataType>(onnx_type)));
  for (char& c : name) c = static_cast<char>(std::tolower(c));
  fail("element type ", name, " is not supported");
}

ValueInfo read_value_info(const onnx::ValueInfoProto& proto) {
  ValueInfo info{proto.name(), DType::Undefined, std::nullopt};
  const onnx::TypeProto& type = proto.type();
  if (type.has_sequence_type()) fail("sequences are not supported");
  if (type.has_optional_type()) fail("optional values are not supported");
  if (type.has_map_type()) fail("maps are not supported");
  if (type.has_sparse_tensor_type()) fail("sparse tensors are supported only as constants");
  if (type.has_opaque_type()) fail("opaque types are not supported");
  if (type.tensor_type().elem_type() != 0) info.type = supported_dtype(type.tensor_type().elem_type());
  if (!type.tensor_type().has_shape()) return info;

  const auto& dims = type.tensor_type().shape().dim();
  if (dims.size() > limits::kMaxRank) fail("rank ", dims.size(), " is past the limit of ", limits::kMaxRank);
  info.shape.emplace();
  // Some exporters write -1 for a size that is not known.
  for (const auto& dim : dims)
    info.shape->push_back(
        {dim.has_dim_value() ? std::max<std::int64_t>(dim.dim_value(), -1) : -1, dim.dim_param()});
  return info;
}

}  // namespace blocq

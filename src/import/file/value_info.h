#pragma once

#include <onnx/onnx_pb.h>

#include "blocq/tensor.h"

namespace blocq {

/// Throws an error that names the type if Blocq lacks it.
DType supported_dtype(std::int32_t onnx_type);
/// Throws for anything but a tensor of a supported type. A type that is not declared stays undefined.
ValueInfo read_value_info(const onnx::ValueInfoProto& proto);

}  // namespace blocq

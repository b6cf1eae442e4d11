#pragma once

#include "import/file/tensor_reader.h"
#include "import/graph/scope.h"

namespace blocq {

/// Any attribute but a graph. Errors name it as `name`.
AttributeValue read_attribute(std::string_view name, const onnx::AttributeProto& proto,
                              TensorReader& tensors);

/// The value of a Constant node.
Tensor read_constant(const AttributeProtos& attributes, TensorReader& tensors);

}  // namespace blocq

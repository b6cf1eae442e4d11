#pragma once

#include <onnx/onnx_pb.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "blocq/tensor.h"
#include "import/operators.h"

// All use of the ONNX library beyond its protobuf classes. Its first look-up of a schema takes tens of
// milliseconds, so only operators without a kernel come here.
namespace blocq {

int newest_opset();

/// Whether the standard defines the operator in terms of others, in any opset.
bool has_function_body(const std::string& domain, const std::string& type);
std::vector<OperatorName> operators_with_function_bodies();

/// The standard's definition of `call`, with the defaults of its attributes. Only the inputs that are
/// constant have shapes.
onnx::FunctionProto function_body(const onnx::NodeProto& call, const std::string& domain, int opset,
                                  std::span<const ValueInfo> inputs);

void parse_model_text(std::string_view text, onnx::ModelProto& model);

}  // namespace blocq

#pragma once

#include <onnx/onnx_pb.h>

#include <cstddef>
#include <span>
#include <unordered_map>

namespace blocq {

/// Tensors whose raw_data was left in the file, and where it is.
using RawData = std::unordered_map<const onnx::TensorProto*, std::span<const std::byte>>;

/// Parses all but the raw_data of the main graph's initializers. That saves a copy of the weights, and lifts
/// protobuf's limit of 2 GB. If the file is not a model, the error says what it looks like.
RawData parse_model(std::span<const std::byte> bytes, onnx::ModelProto& model);

/// The same for a lone tensor.
RawData parse_tensor(std::span<const std::byte> bytes, onnx::TensorProto& tensor);

}  // namespace blocq

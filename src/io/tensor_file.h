#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "blocq/tensor_file.h"

namespace blocq {

/// Reads .npy, .npz or an ONNX TensorProto, whichever the bytes are. The result does not refer to them.
std::vector<NamedTensor> parse_tensors(std::span<const std::byte> bytes);

}  // namespace blocq

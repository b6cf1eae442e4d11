#pragma once

#include <cstddef>
#include <span>

#include "blocq/tensor_file.h"

namespace blocq {

/// Reads a serialized TensorProto. The caller puts the file's name in front of errors.
NamedTensor parse_tensor_proto(std::span<const std::byte> bytes);

}  // namespace blocq

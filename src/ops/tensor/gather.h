#pragma once

#include <cstdint>

#include "blocq/tensor.h"

namespace blocq {

/// What ONNX's Gather gives.
Tensor gathered(const Tensor& data, const Tensor& indices, std::int64_t axis);

}  // namespace blocq

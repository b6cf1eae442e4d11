#pragma once

#include <cstdint>

#include "base/function_ref.h"
#include "ir/op.h"

namespace blocq {

/// Converts as ONNX's Cast does, on the calling thread. Integers wrap. A float is truncated, saturates at
/// the integer type's range, and gives 0 if it is NaN.
void convert(DType from, const void* input, DType to, void* output, std::int64_t count);

/// `tensor` itself if it has that type or is undefined.
Tensor cast(const Tensor& tensor, DType type);
/// Into a tensor with as many elements.
void cast_into(const Tensor& input, Tensor& output);

/// The type in which to compute: float64 for itself, and float32 for the other floating types.
constexpr DType computing_type(DType type) { return type == DType::Float64 ? type : DType::Float32; }

/// Calls `kernel` with every floating input and output in `type`, and converts the results back. It
/// allocates nothing if they all have that type already.
void run_in_float(DType type, Inputs inputs, Outputs outputs, FunctionRef<void(Inputs, Outputs)> kernel);

}  // namespace blocq

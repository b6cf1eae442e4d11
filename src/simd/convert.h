#pragma once

#include <cstdint>

#include "blocq/tensor.h"

namespace blocq::simd {

/// The conversions that models do in bulk: to float32 from bool, int32, the 8-bit integers and the 16-bit
/// floats, and from float32 to int32, float16 and bfloat16. False for any other pair, and for float16 below
/// AVX2.
bool try_convert(DType from, const void* input, DType to, void* output, std::int64_t count);

}  // namespace blocq::simd

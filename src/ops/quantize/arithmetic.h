#pragma once

#include <cstdint>

#include "ir/quantization.h"
#include "simd/quantize.h"

// simd's quantize and dequantize for a type that is known only at run time.
namespace blocq {

inline void quantize_8bit(const Quantization& how, const float* input, void* output, std::int64_t count) {
  if (how.type == DType::Int8) {
    simd::quantize(input, how.scale, how.zero_point, static_cast<std::int8_t*>(output), count);
  } else {
    simd::quantize(input, how.scale, how.zero_point, static_cast<std::uint8_t*>(output), count);
  }
}

inline void dequantize_8bit(const Quantization& how, const void* input, float* output, std::int64_t count) {
  if (how.type == DType::Int8) {
    simd::dequantize(static_cast<const std::int8_t*>(input), how.scale, how.zero_point, output, count);
  } else {
    simd::dequantize(static_cast<const std::uint8_t*>(input), how.scale, how.zero_point, output, count);
  }
}

}  // namespace blocq

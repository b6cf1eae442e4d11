#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "ir/quantization.h"
#include "simd/quantize.h"
#include "simd/rows.h"

// simd's quantize and dequantize for a type or a range that is known only at run time.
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

/// What DynamicQuantizeLinear chooses for values in this range. The scale may be subnormal or infinite.
inline Quantization dynamic_quantization(simd::MinMax range) {
  const float lowest = std::min(0.0F, range.min);
  const float step = (std::max(0.0F, range.max) - lowest) / 255;
  // ONNX's formula divides by zero if the input is all zeros. Any scale then gives the right values.
  const float scale = step == 0 ? 1 : step;
  return {DType::UInt8, scale,
          static_cast<std::int32_t>(std::min(std::max(0.0F, std::nearbyint(-lowest / scale)), 255.0F))};
}

/// DynamicQuantizeLinear on the calling thread.
inline Quantization quantize_dynamically(const float* input, std::uint8_t* output, std::int64_t count) {
  const Quantization how = dynamic_quantization(simd::min_max(input, count));
  simd::quantize(input, how.scale, how.zero_point, output, count);
  return how;
}

}  // namespace blocq

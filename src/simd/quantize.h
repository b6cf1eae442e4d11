#pragma once

#include <cstdint>

namespace blocq::simd {

/// saturate(round(input / scale) + zero_point), with a true division and ties to even. NaN gives the type's
/// lowest value.
void quantize(const float* input, float scale, std::int32_t zero_point, std::uint8_t* output,
              std::int64_t count);
void quantize(const float* input, float scale, std::int32_t zero_point, std::int8_t* output,
              std::int64_t count);

/// (input - zero_point) * scale.
void dequantize(const std::uint8_t* input, float scale, std::int32_t zero_point, float* output,
                std::int64_t count);
void dequantize(const std::int8_t* input, float scale, std::int32_t zero_point, float* output,
                std::int64_t count);

}  // namespace blocq::simd

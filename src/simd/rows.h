#pragma once

#include <cstdint>

// Routines over one contiguous row, on the calling thread. `output` may be `input`.
namespace blocq::simd {

/// softmax(input * scale + mask). `mask` may be null.
void softmax(const float* input, float* output, std::int64_t count, float scale = 1,
             const float* mask = nullptr);

struct Moments {
  float mean = 0;
  /// 1 / sqrt(variance + epsilon).
  float inverse_deviation = 0;
};

/// (input - mean) * inverse_deviation * scale + bias. `scale` and `bias` have `count` elements or are null.
Moments layer_norm(const float* input, const float* scale, const float* bias, float epsilon, float* output,
                   std::int64_t count);

struct MinMax {
  float min;
  float max;
};

/// Skips NaNs. With nothing else, it gives {inf, -inf}.
MinMax min_max(const float* input, std::int64_t count);

float sum(const float* input, std::int64_t count);
float dot(const float* a, const float* b, std::int64_t count);

}  // namespace blocq::simd

#pragma once

#include <cstdint>

#include "simd/elementwise.h"

// Routines over one contiguous row, on the calling thread. `output` may be `input`.
namespace blocq::simd {

/// Every sum here is added in one order, whatever the width of the CPU's vectors. Within a block of kSumBlock
/// terms, term i goes to partial sum i % kPartialSums, and the upper half of those is then added to the lower
/// until one is left. Blocks are added in float64, so that a long row loses no accuracy.
inline constexpr std::int64_t kPartialSums = 32;
inline constexpr std::int64_t kSumBlock = 4096;

struct SoftmaxRows {
  const float* input = nullptr;
  float* output = nullptr;
  std::int64_t rows = 1;
  /// The length of a row, and the distance between rows.
  std::int64_t count = 0;
  float scale = 1;
  const float* mask = nullptr;
  /// 0 if all rows share one mask.
  std::int64_t mask_stride = 0;
};

/// softmax(input * scale + mask) of each row; `mask` may be null. Short rows are faster together than one by
/// one, because the latencies of their reductions overlap. The results are the same.
void softmax(const SoftmaxRows& problem);

struct Moments {
  float mean = 0;
  /// 1 / sqrt(variance + epsilon).
  float inverse_deviation = 0;
};

/// (input - mean) * inverse_deviation * scale + bias. `scale` and `bias` have `count` elements or are null.
Moments layer_norm(const float* input, const float* scale, const float* bias, float epsilon, float* output,
                   std::int64_t count);

/// input / sqrt(the mean of its squares + epsilon).
void rms_norm(const float* input, float epsilon, float* output, std::int64_t count);

struct MinMax {
  float min;
  float max;
};

/// Skips NaNs. With nothing else, it gives {inf, -inf}.
MinMax min_max(const float* input, std::int64_t count);

/// One result for each of `rows` rows that start `stride` apart. `function` is Add, Min or Max.
void reduce_rows(Binary function, const float* input, std::int64_t rows, std::int64_t stride,
                 std::int64_t count, float* output);

float sum(const float* input, std::int64_t count);
float dot(const float* a, const float* b, std::int64_t count);

}  // namespace blocq::simd

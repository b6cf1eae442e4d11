#pragma once

#include <cstdint>

namespace blocq::simd {

/// C = alpha * A * B + beta * C for row-major matrices whose rows are `*_stride` elements apart.
struct Gemm {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  /// [m, k].
  const float* a = nullptr;
  std::int64_t a_stride = 0;
  /// [k, n], or [n, k] if `b_transposed`.
  const float* b = nullptr;
  std::int64_t b_stride = 0;
  bool b_transposed = false;
  /// [m, n]. It is not read if `beta` is 0.
  float* c = nullptr;
  std::int64_t c_stride = 0;
  float alpha = 1;
  float beta = 0;
};

/// On the calling thread, without allocating. An element's result does not depend on m, n, its position or
/// the width of the vectors, so callers may split rows or columns among threads as they like.
void gemm(const Gemm& problem);

}  // namespace blocq::simd

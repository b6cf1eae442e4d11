#pragma once

#include <cstdint>

// Like everything in simd/, these run on the calling thread, allocate nothing, and give an element the same
// result wherever it stands. An output may be one of the inputs.
namespace blocq::simd {

enum class Unary : std::uint8_t {
  Abs,
  Neg,
  Floor,
  Ceil,
  Round,  ///< Ties to even.
  Sqrt,
  Reciprocal,
  Exp,
  Log,
  Erf,
  Softplus,
  Sin,
  Cos,
};

void unary(Unary function, const float* input, float* output, std::int64_t count);

/// x < 0 ? depth * (e^(rate * x) - 1) : slope * x.
struct Elu {
  float depth = 1;
  float rate = 1;
  float slope = 1;
};

void elu(const Elu& form, const float* input, float* output, std::int64_t count);

enum class Binary : std::uint8_t {
  Add,
  Sub,
  Mul,
  Div,
  Min,  ///< NaN if either is.
  Max,
  PRelu,  ///< a < 0 ? a * b : a.
};

/// A step is 1 for an array, or 0 for one value that stands for all.
void binary(Binary function, const float* a, std::int64_t a_step, const float* b, std::int64_t b_step,
            float* output, std::int64_t count);

}  // namespace blocq::simd

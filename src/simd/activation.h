#pragma once

#include <cstdint>

namespace blocq {

/// A one-input float function that kernels can fuse.
struct Activation {
  enum class Kind : std::uint8_t {
    Clip,       ///< To [alpha, beta], which may be infinite; Relu is [0, inf].
    Linear,     ///< alpha * x + beta.
    LeakyRelu,  ///< With slope alpha.
    Tanh,
    Sigmoid,
    Gelu,
    GeluTanh,
    Swish,        ///< x * sigmoid(alpha * x).
    HardSigmoid,  ///< clip(alpha * x + beta, 0, 1).
    HardSwish,    ///< x * clip(alpha * x + beta, 0, 1).
    Mish,
  };

  Kind kind = Kind::Linear;
  float alpha = 1;
  float beta = 0;

  bool operator==(const Activation&) const = default;
};

namespace simd {

/// Vectorized, on the calling thread. `output` may be `input`. An element's result does not depend on its
/// position, so neither does it on how work is split among threads.
void activate(const Activation& activation, const float* input, float* output, std::int64_t count);

}  // namespace simd
}  // namespace blocq

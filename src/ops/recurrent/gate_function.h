#pragma once

#include <cstdint>
#include <vector>

#include "ir/registry.h"

namespace blocq {

/// One of the activations that a recurrent layer may name.
struct GateFunction {
  enum class Kind : std::uint8_t {
    Relu,
    Tanh,
    Sigmoid,
    Affine,
    LeakyRelu,
    ThresholdedRelu,
    ScaledTanh,
    HardSigmoid,
    Elu,
    Softsign,
    Softplus
  };

  Kind kind = Kind::Tanh;
  float alpha = 0;
  float beta = 0;

  void apply(float* values, std::int64_t count) const;
  void apply(double* values, std::int64_t count) const;
};

/// As many functions per direction as there are `defaults`.
std::vector<GateFunction> read_gate_functions(OpReader& reader, const Strings& defaults,
                                              std::int64_t directions);

}  // namespace blocq

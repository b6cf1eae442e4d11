#pragma once

#include <cstdint>
#include <optional>

#include "ir/op.h"
#include "simd/activation.h"
#include "simd/elementwise.h"

namespace blocq {

/// The forms of a one-input function. Only `exact` is required.
struct UnaryFunction {
  /// Serves float64, and any type that has no form of its own below.
  double (*exact)(double x, double alpha, double beta);
  /// For float32 and the 16-bit floats.
  std::optional<simd::Unary> vector;
  std::optional<Activation::Kind> activation;
  simd::Elu (*elu)(float alpha, float beta) = nullptr;
  /// For integers, since float64 cannot hold every 64-bit one. An unsigned value is passed as its bits.
  std::int64_t (*integer)(std::int64_t x, bool is_signed) = nullptr;
  bool takes_integers = false;
  float alpha = 1;
  float beta = 0;
};

std::unique_ptr<Op> make_unary(const UnaryFunction& function);

}  // namespace blocq

#pragma once

#include <cstdint>
#include <optional>

#include "blocq/tensor.h"

namespace blocq {

/// Constant, per-tensor 8-bit quantization: real = (stored - zero_point) * scale.
/// The scale is positive and normal, and the zero point lies within the type.
struct Quantization {
  DType type = DType::UInt8;
  float scale = 1;
  std::int32_t zero_point = 0;

  std::int32_t lowest() const { return type == DType::Int8 ? -128 : 0; }
  std::int32_t highest() const { return lowest() + 255; }
  bool operator==(const Quantization&) const = default;
};

/// The type of a tensor that is quantized like this, or not at all.
inline DType stored_type(const std::optional<Quantization>& quantization) {
  return quantization ? quantization->type : DType::Float32;
}

}  // namespace blocq

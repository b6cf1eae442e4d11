#pragma once

#include <algorithm>
#include <cstdint>

#include "blocq/tensor.h"

// Forms of an 8-bit weight that keep every integer sum. All take logical weights, not packed ones.
namespace blocq {

/// Without fast int8, x86 adds pairs of uint8 x int8 products in 16 bits: 2 * 255 * 64 still fits.
inline constexpr int kUnsaturatedWeight = 64;

/// The other 8-bit type.
constexpr DType shifted_type(DType type) { return type == DType::Int8 ? DType::UInt8 : DType::Int8; }

/// Values or zero points moved by 128 into the other 8-bit type.
Tensor shift_by_128(const Tensor& tensor);

/// An int8 weight minus its zero point, as int16. The zero point is left out, has one element, or has one for
/// each index of axis 0.
Tensor widen_weight(const Tensor& weight, const Tensor& zero_point);

/// What is left of the weight after this part is within the range too.
constexpr std::int8_t low_part(std::int8_t weight) {
  return std::clamp<std::int8_t>(weight, -kUnsaturatedWeight, kUnsaturatedWeight);
}

/// Two int8 tensors within +-kUnsaturatedWeight whose sum is the weight.
struct SplitWeight {
  Tensor low;
  /// Undefined if the weight is within the range as it is.
  Tensor high;
};
SplitWeight split_weight(const Tensor& weight);

}  // namespace blocq

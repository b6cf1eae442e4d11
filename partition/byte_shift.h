#pragma once

#include <optional>

#include "layout/layout.h"

namespace blocq {

/// The other 8-bit type.
constexpr DType shifted_type(DType type) { return type == DType::Int8 ? DType::UInt8 : DType::Int8; }

/// Values or zero points moved by 128 into the other 8-bit type. The padding of a packed tensor stays zero.
Tensor shift_by_128(const Tensor& tensor, const std::optional<Packing>& packing = std::nullopt);

}  // namespace blocq

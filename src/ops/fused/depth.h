#pragma once

#include <limits>

#include "base/dtype.h"
#include "ops/fused/contraction.h"

namespace blocq {

/// This many products of 8-bit values, each less its zero point, always fit int32.
inline constexpr std::int64_t kAlwaysSafeDepth = std::numeric_limits<std::int32_t>::max() / 255 / 255;

inline constexpr std::string_view kWhyWideSums = "its sums have so many terms that they may not fit int32";

/// Whether int32 may be too narrow for these sums. A FusedMatMul's depth is known only from its data's shape;
/// a conv or dense whose weight would allow an overflow is never made.
inline bool needs_wide_sums(const Contraction& op, DType data_type, const Shape& data) {
  return dynamic_cast<const FusedMatMul*>(&op) != nullptr && is_8bit(data_type) &&
         !op.common().integer_result && !data.empty() && data.back() > kAlwaysSafeDepth;
}

}  // namespace blocq

#pragma once

#include <cstdint>

#include "ops/fused/epilogue.h"

namespace blocq {

/// `output` may be `input`.
void look_up(const LookupTable& table, const std::uint8_t* input, std::uint8_t* output, std::int64_t count);
/// In place, for rows that are `stride` bytes apart.
void look_up_rows(const LookupTable& table, std::uint8_t* bytes, std::int64_t stride, std::int64_t rows,
                  std::int64_t columns);

}  // namespace blocq

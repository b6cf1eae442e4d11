#pragma once

#include "ops/fused/contraction.h"

namespace blocq {

/// Without VNNI, other engines multiply uint8 data by int8 weights with an instruction that adds neighbouring
/// products in 16 bits, and saturates. Counts the pairs of weights for which some pixel or row of the data
/// would make it do so.
std::int64_t count_saturating_pairs(const Contraction& op, Inputs inputs);

}  // namespace blocq

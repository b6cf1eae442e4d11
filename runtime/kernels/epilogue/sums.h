#pragma once

#include <cstdint>

#include "runtime/kernels/epilogue/program.h"

// What sums in memory go through when their epilogue needs no program. These run on the calling thread.
namespace blocq {

struct Requantization;

/// Microkernels do the same operations in their registers. The output's first operand is the residual.
void requantize_sums(const Requantization& requantization, const SumScaling& scaling,
                     const Tile<std::int32_t>& tile, const BlockOutput& output);
/// For an integer result: writes the corrected int32 sums, and ignores scales and bias.
void store_sums(const SumScaling& scaling, const Tile<std::int32_t>& tile, const BlockOutput& output);

}  // namespace blocq

#pragma once

#include <cstdint>

#include "runtime/kernels/epilogue/program.h"

// Fast paths from int32 sums in memory, for epilogues that need no EpilogueProgram. They run on the calling
// thread.
namespace blocq {

struct Requantization;

/// Gives the same bytes as a microkernel that requantizes in its registers. The output's first operand is the
/// residual.
void requantize_sums(const Requantization& requantization, const SumScaling& scaling,
                     const Tile<std::int32_t>& tile, const BlockOutput& output);
/// For an integer result: writes the corrected int32 sums, and ignores scales and bias.
void store_sums(const SumScaling& scaling, const Tile<std::int32_t>& tile, const BlockOutput& output);

}  // namespace blocq

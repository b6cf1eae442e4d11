#pragma once

#include <cstdint>

#include "runtime/dnnl/conv/slices.h"

namespace blocq::onednn {

/// How a primitive's int32 result goes into the sums: sign * result + factor * offsets[column].
struct Contribution {
  std::int32_t sign = 1;
  std::int32_t factor = 0;
  const std::int32_t* offsets = nullptr;
};

/// Adds a piece's result, int32 or float, to its pixels of the whole result. `kernel` is the piece as its
/// primitive sees it, perhaps with padded groups.
void accumulate(const ConvProblem& whole, const Piece& piece, const ConvProblem& kernel, const void* result,
                const Contribution& contribution, void* sums);

}  // namespace blocq::onednn

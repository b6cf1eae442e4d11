#pragma once

#include "runtime/micro/microkernel.h"

// The parts of the AVX2 microkernel that other microkernels use too.
namespace blocq::own::avx2 {

Stretch* cut_tile(const BoundedParams& params, std::span<const std::byte* const> rows, std::byte* data,
                  HighStep* high_steps, Stretch* next);
extern const Depthwise3x3 kDepthwise3x3;

}  // namespace blocq::own::avx2

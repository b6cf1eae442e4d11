#pragma once

#include <cstdint>

#include "runtime/x86/vector_set.h"

// The data and output transforms of F(2x2, 3x3) and F(4x4, 3x3). A tile has (tile + 2)^2 points.
namespace blocq::x86 {

/// Reads one pixel per point, row by row, and writes each point's channels as int16 in whole vectors. They
/// fit: the rows of the transform add up to at most 10 in magnitude, and 10 x 10 x 255 is below 2^15.
void transform_input(VectorSet set, int tile, const std::uint8_t* const* pixels, std::int64_t channels,
                     std::int16_t* points, std::int64_t point_stride);

/// Turns the points' wrapped sums into the exact sums of the tile's pixels, which lie kBlockColumns apart
/// within a line.
void transform_output(VectorSet set, int tile, const std::int32_t* points, std::int64_t point_stride,
                      std::int64_t columns, std::int32_t* sums, std::int64_t line_stride);

}  // namespace blocq::x86

#pragma once

#include "base/parallel.h"
#include "runtime/micro/blockwise_product.h"

// The vector loops of block-quantized dense layers that need no microkernel.
namespace blocq::own::blockwise {

struct Loops {
  /// Rounds one row of the data into its place.
  void (*round_row)(const BlockFormat& format, const float* data, const RoundedRows& rows, std::int64_t row);
  /// Adds the product of one row, whose blocks are padded with zeros, and one panel to 16 totals. Each block
  /// has four partial sums of data x (code - zero point), one for each byte of a step, which are added in
  /// pairs and then scaled.
  void (*multiply_row)(const BlockFormat& format, const float* padded, const std::byte* panel, float* totals);
  /// Writes one panel's weights for some units, counted through all blocks: a row for each input, `stride`
  /// apart.
  void (*dequantize)(const BlockFormat& format, const std::byte* panel, Range units, float* weights,
                     std::int64_t stride);
};

/// For the instruction set that the process uses.
const Loops& vector_loops();

}  // namespace blocq::own::blockwise

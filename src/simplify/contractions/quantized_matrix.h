#pragma once

#include <optional>

#include "ops/blockwise/source.h"
#include "rewrite/graph_view.h"

namespace blocq {

/// The integers of a constant matrix [outputs, inputs], with float32 parameters [outputs, blocks].
struct QuantizedMatrix {
  /// May have more columns than there are inputs.
  Tensor codes;
  Tensor scales;
  Tensor zero_points;
  std::int64_t inputs = 0;
  std::int64_t block_size = 0;
};

/// Reads a DequantizeLinear of a constant matrix, if its scales suit a product that sums over the axis
/// `summed`. A scale per row or per tensor counts as one block per row.
std::optional<QuantizedMatrix> matrix_of(const GraphView& graph, const Node& dequantize, std::int64_t summed);
/// Reads the form that tools without block quantization write, TVM among them: a matrix with one block in
/// each row, dequantized per row, reshaped to [outputs, inputs], and sliced if the last block is short.
std::optional<QuantizedMatrix> matrix_of_block_rows(const GraphView& graph, ValueId weight);
/// The matrix as the packer reads it: unsigned codes of 2, 4 or 8 bits, whichever is the fewest that fits.
BlockSource source_of(const QuantizedMatrix& matrix);

}  // namespace blocq

#pragma once

#include <cstddef>
#include <cstdint>

#include "base/function_ref.h"
#include "ops/blockwise/format.h"
#include "runtime/micro/gemm_block.h"

// The product of data that is rounded block by block with a block-quantized weight. ops/blockwise/rounding.h
// has its arithmetic. Here a block is a quantization block, and a unit is 16 of its inputs, as in
// BlockFormat.
namespace blocq::own {

/// The rounded data is stored in tiles of this many rows, so that kernels find each row at a fixed offset.
inline constexpr std::int64_t kRoundedTileRows = 6;
/// The size of one unit in all the rows of a tile.
inline constexpr std::int64_t kRoundedUnitBytes = kRoundedTileRows * BlockFormat::kUnitInputs;

/// What turns the integer sum of one block of one row into a real number.
struct RoundedTerms {
  float scale;
  /// Two ways to take out the weight's zero point. With ZeroPoints::Centre, the sum starts from `offset`,
  /// which is -centre * (sum of the rounded values). Otherwise that is 0, and zero point * `negated_sum` is
  /// added.
  std::int32_t offset;
  float negated_sum;
};

struct RoundedRows {
  /// [tile][block][unit][row][16], with zeros in a block's padding.
  std::int8_t* values = nullptr;
  /// [tile][block][row].
  RoundedTerms* terms = nullptr;
  std::int64_t count = 0;
};

struct BlockwiseProduct {
  const BlockFormat& format;
  RoundedRows rows;
  /// The first panel. There are up to kBlockPanels, or any number if the data is one row.
  const std::byte* weights = nullptr;
  std::int64_t panels = 0;
  /// [rows][kBlockColumns], aligned to a cache line. The product is added to them. The columns past the last
  /// panel are overwritten.
  float* totals = nullptr;
  /// unpacking_bytes() long, and aligned to a cache line.
  std::byte* scratch = nullptr;
  /// The kernel may call this with a row before which all totals are complete, so that storing them overlaps
  /// with the work on later rows.
  FunctionRef<void(std::int64_t)> finish_before;
};

/// With many rows, the codes of this many blocks at a time are unpacked to bytes, which stay in the
/// first-level cache.
inline std::int64_t blocks_to_unpack(const BlockFormat& format) {
  constexpr std::int64_t kInputs = 192;
  return divide_up(kInputs, format.padded_block());
}

/// Room for those blocks: each has its scales and zero points as floats, then its codes.
inline std::int64_t unpacking_bytes(const BlockFormat& format) {
  return blocks_to_unpack(format) * (2 * std::int64_t{sizeof(float)} + format.padded_block()) * kBlockColumns;
}

}  // namespace blocq::own

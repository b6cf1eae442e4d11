#pragma once

#include <cstddef>
#include <cstdint>

#include "base/function_ref.h"
#include "ops/blockwise/format.h"
#include "runtime/micro/gemm_block.h"

// The product of data that is rounded block by block with a block-quantized weight. ops/blockwise/rounding.h
// has its arithmetic.
namespace blocq::own {

/// The rounded data lies in tiles of so many rows, so that the kernels find each row at a fixed distance.
inline constexpr std::int64_t kRoundedTileRows = 6;
/// Of one unit of one tile.
inline constexpr std::int64_t kRoundedUnitBytes = kRoundedTileRows * BlockFormat::kUnitInputs;

/// Of one block of one row.
struct RoundedTerms {
  float scale;
  /// Minus the sum of the steps: times the centre if that is the zero point, and otherwise as a float.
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
  /// The first of up to kBlockPanels, or of any number for one row.
  const std::byte* weights = nullptr;
  std::int64_t panels = 0;
  /// [rows][kBlockColumns], aligned to a cache line. The product is added to them. The columns past the last
  /// panel are overwritten.
  float* totals = nullptr;
  /// Of unpacking_bytes(), and aligned alike.
  std::byte* scratch = nullptr;
  /// May be told that the totals before a row are complete. Storing those then overlaps with the next rows'
  /// work.
  FunctionRef<void(std::int64_t)> finish_before;
};

/// With many rows, the codes of so many blocks at a time are unpacked to bytes, which stay in the first-level
/// cache.
inline std::int64_t blocks_to_unpack(const BlockFormat& format) {
  constexpr std::int64_t kInputs = 192;
  return divide_up(kInputs, format.padded_block());
}

/// Each block's scales and zero points as floats, then its steps.
inline std::int64_t unpacking_bytes(const BlockFormat& format) {
  return blocks_to_unpack(format) * (2 * std::int64_t{sizeof(float)} + format.padded_block()) * kBlockColumns;
}

}  // namespace blocq::own

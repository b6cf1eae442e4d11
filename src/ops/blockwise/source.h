#pragma once

#include <cstdint>
#include <functional>

#include "ops/blockwise/format.h"

namespace blocq {

/// A matrix [outputs, inputs] that is quantized in blocks of inputs, however the model stores it.
struct BlockSource {
  std::int64_t outputs = 0;
  std::int64_t inputs = 0;
  std::int64_t block_size = 1;
  int bits = 4;
  BlockFormat::Codebook codebook = BlockFormat::Codebook::Integers;
  /// Writes one output's codes, unsigned and a byte each. Several threads may call it at once.
  std::function<void(std::int64_t output, std::uint8_t* codes)> read_codes;
  /// float32 [outputs, blocks].
  Tensor scales;
  /// float32 [outputs, blocks], or undefined if all are 2^(bits - 1).
  Tensor zero_points;

  std::int64_t blocks() const { return divide_up(inputs, block_size); }
  /// Whether pack() takes it. Tiny blocks would be mostly padding.
  bool is_packable() const {
    const std::int64_t block = std::min(block_size, inputs);
    return outputs > 0 && inputs > 0 && (block >= 4 || block == inputs) &&
           block <= BlockFormat::kLargestBlock;
  }
};

struct BlockMatrix {
  BlockFormat format;
  Tensor stored;
};

/// Scales and zero points take the narrowest type that holds all of them exactly.
BlockMatrix pack(const BlockSource& source);
/// float32 [outputs, inputs].
Tensor dequantize(const BlockSource& source);

/// Spreads `count` codes that lie side by side, the first in a byte's lowest bits, over a byte each.
void unpack_codes(const std::uint8_t* packed, int bits, std::int64_t count, std::uint8_t* codes);

}  // namespace blocq

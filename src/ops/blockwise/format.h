#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "base/limits.h"
#include "base/memory.h"
#include "ir/registry.h"

// A matrix [outputs, inputs] of small unsigned codes, with a scale for each block of an output's inputs:
//
//   weight = (code - zero point) * scale,   or with a codebook   weight = codebook[code] * scale
//
// It is stored in one way on every CPU, in the order in which the kernels read it:
// clang-format off
//   for each panel of 16 outputs
//     for each block
//       16 scales, then 16 zero points if there are any
//       lines of 64 bytes: 4 bytes for each output
// clang-format on
// A step is 4 neighbouring inputs, one in each of an output's 4 bytes. A line holds 8 / bits steps, the first
// in the bytes' lowest bits. So a shift and a mask turn a line into an operand of the 8-bit instructions.
namespace blocq {

struct BlockFormat {
  enum class ZeroPoints : std::uint8_t {
    /// All are 2^(bits - 1), and none is stored.
    Centre,
    Bytes,
    Floats,
  };
  /// The last two are bitsandbytes' 4-bit types, which have no zero points.
  enum class Codebook : std::uint8_t { Integers, Fp4, Nf4 };

  static constexpr std::int64_t kPanelOutputs = 16;
  static constexpr std::int64_t kLineBytes = 64;
  /// Blocks are padded to whole units of 4 steps.
  static constexpr std::int64_t kUnitInputs = 16;
  /// Small enough that a block's sum of 8-bit products fits int32.
  static constexpr std::int64_t kLargestBlock = 1 << 15;

  std::int64_t outputs = 0;
  std::int64_t inputs = 0;
  std::int64_t block_size = 0;
  /// 2, 4 or 8.
  int bits = 4;
  /// float32, float16 or bfloat16.
  DType scale_type = DType::Float32;
  ZeroPoints zero_points = ZeroPoints::Centre;
  Codebook codebook = Codebook::Integers;

  std::int64_t panels() const { return divide_up(outputs, kPanelOutputs); }
  std::int64_t blocks() const { return divide_up(inputs, block_size); }
  std::int64_t units() const { return divide_up(block_size, kUnitInputs); }
  std::int64_t padded_block() const { return units() * kUnitInputs; }
  /// Only the last block may be short.
  std::int64_t inputs_of(std::int64_t block) const {
    return std::min(block_size, inputs - block * block_size);
  }
  int centre() const { return 1 << (bits - 1); }

  /// This size and the next two are those of one block of one panel.
  std::int64_t scale_bytes() const { return kPanelOutputs * (scale_type == DType::Float32 ? 4 : 2); }
  std::int64_t header_bytes() const {
    const int zero_point = zero_points == ZeroPoints::Centre ? 0 : zero_points == ZeroPoints::Bytes ? 1 : 4;
    return scale_bytes() + kPanelOutputs * zero_point;
  }
  std::int64_t block_bytes() const { return header_bytes() + kPanelOutputs * padded_block() * bits / 8; }
  std::int64_t panel_bytes() const { return blocks() * block_bytes(); }

  Shape padded_shape() const { return {panels() * kPanelOutputs, blocks() * padded_block()}; }
  /// Of the uint8 tensor that holds it.
  Shape stored_shape() const { return {panels(), blocks(), block_bytes()}; }
  /// Such as "NC16n4c:4bit/32".
  std::string layout() const;
  /// Throws unless the tensor has the stored shape.
  void check(const Tensor& stored) const;

  static BlockFormat read(OpReader& reader);
  void write(Attributes& attributes) const;
  bool operator==(const BlockFormat&) const = default;
};

/// A required attribute, which must lie in this range.
std::int64_t size_attribute(OpReader& reader, std::string_view name, std::int64_t least,
                            std::int64_t most = limits::kMaxElements);
/// Throws unless this value of the attribute 'bits' is a width that codes can have.
int checked_bits(std::int64_t bits);

/// Meaningless for Codebook::Integers.
std::span<const float, 16> values_of(BlockFormat::Codebook codebook);

/// One block of one output of a stored matrix.
class StoredBlock {
 public:
  StoredBlock(const BlockFormat& format, const void* matrix, std::int64_t output, std::int64_t block);

  float scale() const;
  float zero_point() const;
  /// Writes BlockFormat::padded_block() codes, a byte each.
  void read_codes(std::uint8_t* codes) const;

 private:
  const BlockFormat& format_;
  const std::uint8_t* start_;
  std::int64_t column_;
};

/// Writes the `format.inputs` weights of one output.
void dequantize_row(const BlockFormat& format, const void* matrix, std::int64_t output, float* weights);

}  // namespace blocq

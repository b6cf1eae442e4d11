#include "ops/blockwise/source.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/checkpoint.h"
#include "base/parallel.h"
#include "ops/support/cast.h"
#include "ops/support/grain.h"

namespace blocq {
namespace {

using ZeroPoints = BlockFormat::ZeroPoints;

/// The scales in a 16-bit type, if one holds all exactly, as it mostly does for weights that were trained in
/// 16 bits. A decoder then reads about a tenth less memory per token.
Tensor narrowest(const Tensor& scales) {
  for (const DType type : {DType::BFloat16, DType::Float16}) {
    const Tensor narrow = cast(scales, type);
    if (std::memcmp(cast(narrow, DType::Float32).data(), scales.data(), scales.byte_size()) == 0)
      return narrow;
  }
  return scales;
}

ZeroPoints kind_of(const Tensor& zero_points, int centre) {
  if (!zero_points.defined()) return ZeroPoints::Centre;
  const std::span<const float> values = zero_points.elements<float>();
  if (std::ranges::count(values, static_cast<float>(centre)) == std::ssize(values)) return ZeroPoints::Centre;
  const auto is_byte = [](float value) { return value >= 0 && value <= 255 && value == std::trunc(value); };
  return std::ranges::all_of(values, is_byte) ? ZeroPoints::Bytes : ZeroPoints::Floats;
}

/// `line` is the output's place in the block's first line.
void write_codes(const std::uint8_t* codes, std::int64_t count, int bits, std::uint8_t* line) {
  for (const std::uint8_t* end = codes + count; codes < end; line += BlockFormat::kLineBytes) {
    std::uint32_t word = 0;
    for (int shift = 0; shift < 8; shift += bits, codes += sizeof word) {
      std::uint32_t step = 0;
      std::memcpy(&step, codes, sizeof step);
      word |= step << shift;
    }
    std::memcpy(line, &word, sizeof word);
  }
}

template <int kBits>
void unpack_as(const std::uint8_t* packed, std::int64_t count, std::uint8_t* codes) {
  constexpr int kPerByte = 8 / kBits;
  std::int64_t i = 0;
  // Eight at a time: each round moves the upper half of every group of codes away from the lower.
  for (; i + 8 <= count; i += 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, packed + i / kPerByte, kBits);
    word = (word | word << (32 - 4 * kBits)) & ((1ULL << 4 * kBits) - 1) * 0x0000000100000001ULL;
    word = (word | word << (16 - 2 * kBits)) & ((1ULL << 2 * kBits) - 1) * 0x0001000100010001ULL;
    word = (word | word << (8 - kBits)) & ((1ULL << kBits) - 1) * 0x0101010101010101ULL;
    std::memcpy(codes + i, &word, sizeof word);
  }
  for (; i < count; ++i) codes[i] = packed[i / kPerByte] >> (i % kPerByte * kBits) & ((1 << kBits) - 1);
}

}  // namespace

void unpack_codes(const std::uint8_t* packed, int bits, std::int64_t count, std::uint8_t* codes) {
  (bits == 2 ? unpack_as<2> : bits == 4 ? unpack_as<4> : unpack_as<8>)(packed, count, codes);
}

BlockMatrix pack(const BlockSource& source) {
  checkpoint();
  const Tensor scales = narrowest(source.scales);
  BlockFormat format{source.outputs, source.inputs, std::min(source.block_size, source.inputs), source.bits,
                     scales.type()};
  format.zero_points = kind_of(source.zero_points, format.centre());
  format.codebook = source.codebook;
  const Tensor zero_points =
      format.zero_points == ZeroPoints::Centre
          ? Tensor()
          : cast(source.zero_points, format.zero_points == ZeroPoints::Bytes ? DType::UInt8 : DType::Float32);

  Tensor stored = Tensor::zeros(DType::UInt8, format.stored_shape());
  const std::int64_t blocks = format.blocks();
  const auto pack_row = [&](std::int64_t output, const std::uint8_t* row, std::vector<std::uint8_t>& padded) {
    const std::int64_t column = output % BlockFormat::kPanelOutputs;
    std::uint8_t* start =
        stored.data<std::uint8_t>() + output / BlockFormat::kPanelOutputs * format.panel_bytes();
    for (std::int64_t block = 0; block < blocks; ++block, start += format.block_bytes()) {
      const auto put = [&](const Tensor& parameters, std::uint8_t* all) {
        const std::size_t size = element_size(parameters.type());
        std::memcpy(all + column * size, parameters.data<std::byte>() + (output * blocks + block) * size,
                    size);
      };
      put(scales, start);
      if (zero_points.defined()) put(zero_points, start + format.scale_bytes());
      const std::uint8_t* codes = row + block * format.block_size;
      if (const std::int64_t count = format.inputs_of(block); count < std::ssize(padded)) {
        std::fill(std::copy_n(codes, count, padded.begin()), padded.end(), 0);
        codes = padded.data();
      }
      write_codes(codes, std::ssize(padded), format.bits, start + format.header_bytes() + 4 * column);
    }
  };
  parallel_for(format.outputs, grain_for(format.inputs), [&](std::int64_t begin, std::int64_t end) {
    std::vector<std::uint8_t> row(format.inputs);
    std::vector<std::uint8_t> padded(format.padded_block());
    for (std::int64_t output = begin; output < end; ++output) {
      source.read_codes(output, row.data());
      pack_row(output, row.data(), padded);
    }
  });
  return {format, stored};
}

Tensor dequantize(const BlockSource& source) {
  Tensor weights(DType::Float32, {source.outputs, source.inputs});
  if (weights.size() == 0) return weights;
  const bool integers = source.codebook == BlockFormat::Codebook::Integers;
  const std::span<const float> table = values_of(source.codebook);
  const auto centre = static_cast<float>(1 << (source.bits - 1));
  parallel_for(source.outputs, grain_for(source.inputs), [&](std::int64_t begin, std::int64_t end) {
    std::vector<std::uint8_t> codes(source.inputs);
    for (std::int64_t output = begin; output < end; ++output) {
      source.read_codes(output, codes.data());
      for (std::int64_t i = 0; i < source.inputs; ++i) {
        const std::int64_t block = output * source.blocks() + i / source.block_size;
        const float zero_point =
            source.zero_points.defined() ? source.zero_points.data<float>()[block] : centre;
        const float value = integers ? static_cast<float>(codes[i]) - zero_point : table[codes[i]];
        weights.data<float>()[output * source.inputs + i] = value * source.scales.data<float>()[block];
      }
    }
  });
  return weights;
}

}  // namespace blocq

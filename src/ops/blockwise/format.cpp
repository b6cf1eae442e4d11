#include "ops/blockwise/format.h"

#include <array>
#include <cstring>
#include <vector>

#include "base/dtype.h"

namespace blocq {
namespace {

/// In the order of their enums.
constexpr std::array<std::string_view, 3> kZeroPointNames = {"centre", "bytes", "floats"};
constexpr std::array<std::string_view, 3> kCodebookNames = {"integers", "fp4", "nf4"};
constexpr std::array kScaleTypes = {DType::Float32, DType::Float16, DType::BFloat16};

// As bitsandbytes defines them. NF4 is from "QLoRA" by Dettmers and others, 2023.
constexpr std::array<float, 16> kFp4 = {0,         1.0F / 192, 2.0F / 3,  1,           1.0F / 3,  0.5F,
                                        1.0F / 6,  0.25F,      -0.0F,     -1.0F / 192, -2.0F / 3, -1,
                                        -1.0F / 3, -0.5F,      -1.0F / 6, -0.25F};
constexpr std::array<float, 16> kNf4 = {-1,
                                        -0.696192801F,
                                        -0.525073051F,
                                        -0.394917488F,
                                        -0.28444138F,
                                        -0.18477343F,
                                        -0.0910500363F,
                                        0,
                                        0.0795802996F,
                                        0.160930201F,
                                        0.246112302F,
                                        0.337915242F,
                                        0.440709829F,
                                        0.562617004F,
                                        0.722956836F,
                                        1};

template <class T>
T element_at(const std::uint8_t* array, std::int64_t index) {
  T value{};
  std::memcpy(&value, array + index * sizeof value, sizeof value);
  return value;
}

}  // namespace

std::int64_t size_attribute(OpReader& reader, std::string_view name, std::int64_t least, std::int64_t most) {
  const std::int64_t size = reader.required<std::int64_t>(name);
  if (size < least || size > most)
    fail("attribute ", quote(name), " is ", size, ", not from ", least, " to ", most);
  return size;
}

int checked_bits(std::int64_t bits) {
  if (bits != 2 && bits != 4 && bits != 8) fail("attribute 'bits' is ", bits, ", but must be 2, 4 or 8");
  return static_cast<int>(bits);
}

std::string BlockFormat::layout() const {
  const std::string codes = codebook == Codebook::Integers
                                ? str(bits, "bit")
                                : std::string(kCodebookNames.at(static_cast<std::size_t>(codebook)));
  return str("NC16n4c:", codes, '/', block_size);
}

void BlockFormat::check(const Tensor& stored) const {
  if (stored.shape() == stored_shape()) return;
  fail("a weight of shape ", Shape{outputs, inputs}, " in layout ", layout(), " is stored as ",
       stored_shape(), ", not ", stored.shape());
}

BlockFormat BlockFormat::read(OpReader& reader) {
  const auto choice = [&](std::string_view name, const auto& names) {
    return reader.choice(name, {names[0], names[1], names[2]});
  };
  const BlockFormat format{size_attribute(reader, "outputs", 1),
                           size_attribute(reader, "inputs", 1),
                           size_attribute(reader, "block_size", 1, kLargestBlock),
                           checked_bits(reader.required<std::int64_t>("bits")),
                           kScaleTypes.at(reader.choice("scale_type", {"float32", "float16", "bfloat16"})),
                           static_cast<ZeroPoints>(choice("zero_points", kZeroPointNames)),
                           static_cast<Codebook>(choice("codebook", kCodebookNames))};
  if (format.codebook != Codebook::Integers && (format.bits != 4 || format.zero_points != ZeroPoints::Centre))
    fail("a codebook has 4 bits and no zero points");
  return format;
}

void BlockFormat::write(Attributes& attributes) const {
  attributes.set("outputs", outputs);
  attributes.set("inputs", inputs);
  attributes.set("block_size", block_size);
  attributes.set("bits", std::int64_t{bits});
  attributes.set("scale_type", std::string(to_string(scale_type)));
  attributes.set("zero_points", std::string(kZeroPointNames.at(static_cast<std::size_t>(zero_points))));
  attributes.set("codebook", std::string(kCodebookNames.at(static_cast<std::size_t>(codebook))));
}

std::span<const float, 16> values_of(BlockFormat::Codebook codebook) {
  return codebook == BlockFormat::Codebook::Fp4 ? kFp4 : kNf4;
}

StoredBlock::StoredBlock(const BlockFormat& format, const void* matrix, std::int64_t output,
                         std::int64_t block)
    : format_(format),
      start_(static_cast<const std::uint8_t*>(matrix) +
             (output / BlockFormat::kPanelOutputs * format.blocks() + block) * format.block_bytes()),
      column_(output % BlockFormat::kPanelOutputs) {}

float StoredBlock::scale() const {
  if (format_.scale_type == DType::Float32) return element_at<float>(start_, column_);
  return format_.scale_type == DType::Float16 ? static_cast<float>(element_at<Float16>(start_, column_))
                                              : static_cast<float>(element_at<BFloat16>(start_, column_));
}

float StoredBlock::zero_point() const {
  if (format_.zero_points == BlockFormat::ZeroPoints::Centre) return static_cast<float>(format_.centre());
  const std::uint8_t* all = start_ + format_.scale_bytes();
  return format_.zero_points == BlockFormat::ZeroPoints::Bytes ? static_cast<float>(all[column_])
                                                               : element_at<float>(all, column_);
}

void StoredBlock::read_codes(std::uint8_t* codes) const {
  const int bits = format_.bits;
  const std::uint32_t mask = ((1U << bits) - 1) * 0x01010101U;
  const std::uint8_t* line = start_ + format_.header_bytes();
  for (const std::uint8_t* end = codes + format_.padded_block(); codes < end;
       line += BlockFormat::kLineBytes) {
    const auto word = element_at<std::uint32_t>(line, column_);
    for (int shift = 0; shift < 8; shift += bits, codes += sizeof word) {
      const std::uint32_t step = word >> shift & mask;
      std::memcpy(codes, &step, sizeof step);
    }
  }
}

void dequantize_row(const BlockFormat& format, const void* matrix, std::int64_t output, float* weights) {
  std::vector<std::uint8_t> codes(format.padded_block());
  const bool integers = format.codebook == BlockFormat::Codebook::Integers;
  const std::span<const float> table = values_of(format.codebook);
  for (std::int64_t block = 0; block < format.blocks(); ++block) {
    const StoredBlock stored(format, matrix, output, block);
    stored.read_codes(codes.data());
    const float scale = stored.scale();
    const float zero_point = stored.zero_point();
    for (const std::uint8_t code : std::span(codes).first(format.inputs_of(block)))
      *weights++ = (integers ? static_cast<float>(code) - zero_point : table[code]) * scale;
  }
}

}  // namespace blocq

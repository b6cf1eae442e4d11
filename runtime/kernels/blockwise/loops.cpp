#include "runtime/kernels/blockwise/loops.h"

#include <algorithm>
#include <array>

#include "ops/blockwise/rounding.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/blockwise/loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "runtime/micro/block_parameters-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kUnit = BlockFormat::kUnitInputs;
constexpr int kVectorsPerPanel = BlockFormat::kPanelOutputs / kLanes;

/// kCount is the block's number of inputs if that is known at compile time and leaves no padding. Otherwise
/// it is 0.
template <std::int64_t kCount>
HWY_INLINE RoundedBlock round_one_block(const float* data, std::int64_t count, std::int64_t padded,
                                        std::int8_t* values) {
  if (kCount > 0) count = padded = kCount;
  const hn::Rebind<std::int8_t, decltype(kF32)> bytes;
  const auto load = [&](std::int64_t i) HWY_ATTR {
    return i < count ? load_up_to(kF32, data + i, count - i) : hn::Zero(kF32);
  };
  // Non-negative floats have the same order as their bits. NaN is then the largest, and so reaches the scale.
  I32s magnitudes = hn::Zero(kI32);
  HWY_UNROLL(4)
  for (std::int64_t i = 0; i < count; i += kLanes)
    magnitudes = hn::Max(magnitudes, hn::BitCast(kI32, hn::Abs(load(i))));
  const auto largest = std::bit_cast<float>(hn::ReduceMax(kI32, magnitudes));
  const F32s multiplier = hn::Set(kF32, steps_per_unit(largest));
  I32s sums = hn::Zero(kI32);
  HWY_UNROLL(2)
  for (std::int64_t unit = 0; unit < padded; unit += kUnit, values += own::kRoundedUnitBytes) {
    HWY_UNROLL(4)
    for (std::int64_t i = 0; i < kUnit; i += kLanes) {
      const I32s integers = rounded(load(unit + i) * multiplier);
      sums += integers;
      hn::StoreU(hn::DemoteTo(bytes, integers), bytes, values + i);
    }
  }
  return {largest / 127, std::isfinite(largest) ? hn::ReduceSum(kI32, sums) : 0};
}

void round_row(const BlockFormat& __restrict format, const float* data, const own::RoundedRows& rows,
               std::int64_t row) {
  constexpr std::int64_t kUsualBlock = 32;
  constexpr std::int64_t kPrefetchFloats = 512;
  const std::int64_t blocks = format.blocks();
  const std::int64_t padded = format.padded_block();
  const std::int64_t first = row / own::kRoundedTileRows * blocks;
  const int centre = format.zero_points == BlockFormat::ZeroPoints::Centre ? format.centre() : 0;
  std::int8_t* values =
      rows.values + first * own::kRoundedTileRows * padded + row % own::kRoundedTileRows * kUnit;
  own::RoundedTerms* terms = rows.terms + first * own::kRoundedTileRows + row % own::kRoundedTileRows;
  for (std::int64_t block = 0; block < blocks; ++block) {
    const std::int64_t count = format.inputs_of(block);
    for (std::int64_t i = 0; i < count; i += kUnit) __builtin_prefetch(data + kPrefetchFloats + i);
    const auto [scale, sum] = count == kUsualBlock && padded == count
                                  ? round_one_block<kUsualBlock>(data, count, padded, values)
                                  : round_one_block<0>(data, count, padded, values);
    *terms = {scale, -centre * sum, static_cast<float>(-sum)};
    data += count;
    values += own::kRoundedTileRows * padded;
    terms += own::kRoundedTileRows;
  }
}

/// Turns codes into floats, less their zero points and not yet scaled.
template <int kBits, bool kLooksUp>
class Decoder {
 public:
  static constexpr std::int64_t kUnitBytes = BlockFormat::kLineBytes * kBits / 2;

  explicit Decoder(const BlockFormat& format) {
    if (!kLooksUp) return;
    for (int code = 0; code < 16; ++code) table_[code] = static_cast<float>(code - format.centre());
    if (format.codebook != BlockFormat::Codebook::Integers)
      std::ranges::copy(values_of(format.codebook), table_);
  }

  /// Input `index` of a unit, for the outputs from `column` on.
  HWY_INLINE F32s operator()(const std::byte* unit, int index, std::int64_t column, F32s zero_points) const {
    const int step = index / 4;
    const auto* line =
        reinterpret_cast<const std::int32_t*>(unit + step * kBits / 8 * BlockFormat::kLineBytes);
    const int shift = index % 4 * 8 + step * kBits % 8;
    const hn::RebindToUnsigned<decltype(kI32)> words;
    const auto word = hn::BitCast(words, hn::LoadU(kI32, line + column));
    const I32s codes = hn::BitCast(kI32, shift == 0 ? word : hn::ShiftRightSame(word, shift));
    if constexpr (kLooksUp) return look_up(codes);
    const I32s code = shift + kBits == 32 ? codes : hn::And(codes, hn::Set(kI32, (1 << kBits) - 1));
    return hn::ConvertTo(kF32, code) - zero_points;
  }

 private:
  /// Uses only the lowest 4 bits of each lane.
  HWY_INLINE F32s look_up(I32s codes) const {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    return F32s{_mm512_permutexvar_ps(codes.raw, hn::Load(kF32, table_).raw)};
#elif HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2
    return F32s{_mm256_blendv_ps(_mm256_permutevar8x32_ps(hn::Load(kF32, table_).raw, codes.raw),
                                 _mm256_permutevar8x32_ps(hn::Load(kF32, table_ + kLanes).raw, codes.raw),
                                 hn::BitCast(kF32, hn::ShiftLeft<28>(codes)).raw)};
#else
    return hn::GatherIndex(kF32, table_, hn::And(codes, hn::Set(kI32, 15)));
#endif
  }

  alignas(kCacheLine) float table_[16];
};

/// Calls `body` with the format's decoder.
template <class Body>
HWY_INLINE void with_decoder(const BlockFormat& format, const Body& body) {
  // With 16 lanes, one instruction looks a code up.
  const bool has_table = kLanes == 16 && format.zero_points == BlockFormat::ZeroPoints::Centre;
  if (format.bits == 8) return body(Decoder<8, false>(format));
  if (format.bits == 2) return body(Decoder<2, false>(format));
  if (has_table || format.codebook != BlockFormat::Codebook::Integers) return body(Decoder<4, true>(format));
  body(Decoder<4, false>(format));
}

void multiply_row(const BlockFormat& format, const float* padded, const std::byte* panel, float* totals) {
  constexpr std::int64_t kPrefetchBytes = 2048;
  constexpr int kVectors = std::min(kVectorsPerPanel, 2);
  with_decoder(format, [&](const auto& decode) HWY_ATTR {
    for (std::int64_t first = 0; first < BlockFormat::kPanelOutputs; first += kVectors * kLanes) {
      const float* data = padded;
      const std::byte* at = panel;
      for (std::int64_t left = format.blocks(); left > 0; --left) {
        const std::byte* header = std::exchange(at, at + format.header_bytes());
        __builtin_prefetch(header + kPrefetchBytes);
        F32s zero_points[kVectors];
        F32s sums[kVectors][4];
        HWY_UNROLL(8)
        for (int i = 0; i < 4 * kVectors; ++i) sums[i / 4][i % 4] = hn::Zero(kF32);
        HWY_UNROLL(2)
        for (int v = 0; v < kVectors; ++v)
          zero_points[v] = load_zero_points(format, header, first + v * kLanes);
        for (const float* end = data + format.padded_block(); data < end;
             data += kUnit, at += decode.kUnitBytes) {
          HWY_UNROLL(4)
          for (std::int64_t line = 0; line < decode.kUnitBytes; line += BlockFormat::kLineBytes)
            __builtin_prefetch(at + line + kPrefetchBytes);
          HWY_UNROLL(32)
          for (int i = 0; i < kUnit * kVectors; ++i) {
            const int input = i / kVectors;
            const int v = i % kVectors;
            sums[v][input % 4] = hn::MulAdd(decode(at, input, first + v * kLanes, zero_points[v]),
                                            hn::Set(kF32, data[input]), sums[v][input % 4]);
          }
        }
        HWY_UNROLL(2)
        for (int v = 0; v < kVectors; ++v) {
          const std::int64_t column = first + v * kLanes;
          const F32s sum = (sums[v][0] + sums[v][1]) + (sums[v][2] + sums[v][3]);
          hn::Store(hn::MulAdd(sum, load_scales(format, header, column), hn::Load(kF32, totals + column)),
                    kF32, totals + column);
        }
      }
    }
  });
}

void dequantize(const BlockFormat& format, const std::byte* panel, Range units, float* weights,
                std::int64_t stride) {
  with_decoder(format, [&](const auto& decode) HWY_ATTR {
    for (std::int64_t unit = units.begin; unit < units.end; ++unit, weights += kUnit * stride) {
      const std::byte* header = panel + unit / format.units() * format.block_bytes();
      const std::byte* codes = header + format.header_bytes() + unit % format.units() * decode.kUnitBytes;
      for (std::int64_t column = 0; column < BlockFormat::kPanelOutputs; column += kLanes) {
        const F32s scales = load_scales(format, header, column);
        const F32s zero_points = load_zero_points(format, header, column);
        HWY_UNROLL(16)
        for (int i = 0; i < kUnit; ++i)
          hn::Store(decode(codes, i, column, zero_points) * scales, kF32, weights + i * stride + column);
      }
    }
  });
}

const own::blockwise::Loops* blockwise_loops() {
  static constexpr own::blockwise::Loops kLoops = {round_row, multiply_row, dequantize};
  return &kLoops;
}

}  // namespace
}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace blocq {

HWY_EXPORT(blockwise_loops);

const own::blockwise::Loops& own::blockwise::vector_loops() {
  return *HWY_DYNAMIC_DISPATCH(blockwise_loops)();
}

}  // namespace blocq
#endif

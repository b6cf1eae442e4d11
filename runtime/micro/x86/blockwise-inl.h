#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "runtime/micro/block_parameters-inl.h"
#include "runtime/micro/blockwise_product.h"

// Microkernel::multiply_blockwise. The codes are the instructions' unsigned operand, and the data the signed.
// Without VNNI, products are added in 16 bits over a stretch of 32 inputs: 16 x 15 x 127 fits. Codes of 8
// bits are then multiplied as two halves of 4.
HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE::blockwise {

using own::BlockwiseProduct;
using own::kBlockColumns;
using own::kPanelColumns;
using own::RoundedTerms;

inline constexpr int kUnitSteps = 4;
inline constexpr int kVectorsPerPanel = kPanelColumns / kLanes;
inline constexpr int kTileVectors = kLanes == 16 ? 4 : 2;
/// At this distance, a cache line arrives from memory about when it is needed.
inline constexpr std::int64_t kPrefetchBytes = 2048;

/// The weights of a tile as they are stored.
template <int kBits, int kVectors>
class StoredWeights {
 public:
  static constexpr int kCodeBits = kBits;
  static constexpr std::int64_t kUnitBytes = BlockFormat::kLineBytes * kBits / 2;

  /// `ahead` is the prefetch distance, in bytes.
  HWY_INLINE StoredWeights(const BlockwiseProduct& product, std::int64_t column, std::int64_t block,
                           std::int64_t ahead)
      : format_(product.format),
        header_bytes_(format_.header_bytes()),
        ahead_(ahead),
        at_(block * format_.block_bytes()) {
    for (int i = 0; i < kPanels; ++i) {
      const std::int64_t panel = std::min(column / kPanelColumns + i, product.panels - 1);
      panels_[i] = product.weights + panel * format_.panel_bytes();
    }
  }

  HWY_INLINE void start_block() {
    header_ = at_;
    at_ += header_bytes_;
    HWY_UNROLL(4)
    for (const std::byte* panel : panels_) __builtin_prefetch(panel + header_ + ahead_);
  }
  HWY_INLINE void advance(std::int64_t units) { at_ += units * kUnitBytes; }

  HWY_INLINE I32s step(int vector, int index) const {
    const int line = index * kBits / 8;
    const int shift = index * kBits % 8;
    const std::byte* start = panel_of(vector) + at_ + line * BlockFormat::kLineBytes;
    if (shift == 0 && vector % kVectorsPerPanel == 0) __builtin_prefetch(start + ahead_);
    const I32s word = hn::LoadU(kI32, reinterpret_cast<const std::int32_t*>(start) + lane_of(vector));
    if (kBits == 8) return word;
    return hn::And(shift == 0 ? word : hn::ShiftRightSame(word, shift),
                   hn::Set(kI32, kBits == 2 ? 0x03030303 : 0x0f0f0f0f));
  }
  HWY_INLINE F32s scales(int vector) const {
    return load_scales(format_, panel_of(vector) + header_, lane_of(vector));
  }
  HWY_INLINE F32s zero_points(int vector) const {
    return load_zero_points(format_, panel_of(vector) + header_, lane_of(vector));
  }

 private:
  static constexpr int kPanels = (kVectors + kVectorsPerPanel - 1) / kVectorsPerPanel;
  HWY_INLINE const std::byte* panel_of(int vector) const { return panels_[vector / kVectorsPerPanel]; }
  HWY_INLINE static std::int64_t lane_of(int vector) { return vector % kVectorsPerPanel * kLanes; }

  const BlockFormat format_;
  std::int64_t header_bytes_;
  std::int64_t ahead_;
  std::int64_t at_;
  std::int64_t header_ = 0;
  const std::byte* panels_[kPanels];
};

/// The weights of a tile as unpack() leaves them, with a byte for each code: [block][scales, zero points,
/// steps][vector].
template <int kBits>
class UnpackedWeights {
 public:
  static constexpr int kCodeBits = kBits;

  explicit UnpackedWeights(const std::byte* scratch) : at_(reinterpret_cast<const std::int32_t*>(scratch)) {}

  HWY_INLINE void start_block() { header_ = std::exchange(at_, at_ + 2 * kRow); }
  HWY_INLINE void advance(std::int64_t units) { at_ += units * kUnitSteps * kRow; }
  HWY_INLINE I32s step(int vector, int index) const {
    return hn::Load(kI32, at_ + index * kRow + vector * kLanes);
  }
  HWY_INLINE F32s scales(int vector) const {
    return hn::BitCast(kF32, hn::Load(kI32, header_ + vector * kLanes));
  }
  HWY_INLINE F32s zero_points(int vector) const { return scales(kTileVectors + vector); }

 private:
  static constexpr std::int64_t kRow = kTileVectors * kLanes;
  const std::int32_t* at_;
  const std::int32_t* header_ = nullptr;
};

template <int kBits>
void unpack(const BlockwiseProduct& product, std::int64_t column, Range blocks) {
  const BlockFormat format = product.format;
  StoredWeights<kBits, kTileVectors> weights(product, column, blocks.begin, kPrefetchBytes);
  auto* to = reinterpret_cast<std::int32_t*>(product.scratch);
  const auto put = [&](auto vector) HWY_ATTR {
    hn::Store(hn::BitCast(kI32, vector), kI32, std::exchange(to, to + kLanes));
  };
  for (std::int64_t block = blocks.begin; block < blocks.end; ++block) {
    weights.start_block();
    HWY_UNROLL(4)
    for (int v = 0; v < kTileVectors; ++v) put(weights.scales(v));
    HWY_UNROLL(4)
    for (int v = 0; v < kTileVectors; ++v) put(weights.zero_points(v));
    for (std::int64_t unit = 0; unit < format.units(); ++unit, weights.advance(1)) {
      HWY_UNROLL(16)
      for (int i = 0; i < kUnitSteps * kTileVectors; ++i)
        put(weights.step(i % kTileVectors, i / kTileVectors));
    }
  }
}

/// One step in every lane: in 32 bits with VNNI, and otherwise in 16. The first of a stretch sets the sums.
template <class Instructions, bool kFirst>
HWY_INLINE void add_products(I32s& sums, I32s codes, I32s data) {
  if constexpr (Instructions::kByteArithmetic == own::Arithmetic::Quads) {
    Instructions::template accumulate<own::Arithmetic::Quads>(sums, codes, data);
  } else if constexpr (kFirst) {
    asm("vpmaddubsw %2, %1, %0" : "=v"(sums.raw) : "v"(codes.raw), "v"(data.raw));
  } else {
    I32s products;
    asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
        : "+v"(sums.raw), "=&v"(products.raw)
        : "v"(codes.raw), "v"(data.raw));
  }
}

// Over the rows r and the vectors v of a tile, unrolled so that its sums stay in registers.
#define BLOCQ_FOR_EACH_R_AND_V                  \
  HWY_UNROLL(6)                                 \
  for (int r = 0; r < kRows; ++r) HWY_UNROLL(4) \
  for (int v = 0; v < kVectors; ++v)

template <class Instructions, int kRows, int kVectors, class Weights>
class Tile {
 public:
  /// The rows lie in one tile of the rounded data.
  HWY_INLINE static void multiply(const BlockwiseProduct& product, Weights weights, std::int64_t row,
                                  std::int64_t column, Range blocks) {
    const std::int64_t units = product.format.units();
    const bool centred = product.format.zero_points == BlockFormat::ZeroPoints::Centre;
    const std::int64_t first = row / own::kRoundedTileRows * product.format.blocks() + blocks.begin;
    const std::int64_t within = row % own::kRoundedTileRows;
    const std::int8_t* data =
        product.rows.values + first * units * own::kRoundedUnitBytes + within * BlockFormat::kUnitInputs;
    const RoundedTerms* terms = product.rows.terms + first * own::kRoundedTileRows + within;
    float* const totals = product.totals + row * kBlockColumns + column;
    for (std::int64_t left = blocks.size(); left > 0; --left, terms += own::kRoundedTileRows) {
      Sums sums;
      weights.start_block();
      if constexpr (kHasVnni) {
        sum_in_32_bits(sums, weights, data, terms, units);
      } else {
        sum_in_16_bits(sums, weights, data, terms, units);
      }
      data += units * own::kRoundedUnitBytes;
      add_to_totals(sums, weights, terms, centred, hidden(totals));
    }
  }

 private:
  using Sums = I32s[kRows][kVectors];
  static constexpr bool kHasVnni = Instructions::kByteArithmetic == own::Arithmetic::Quads;
  static constexpr bool kInHalves = !kHasVnni && Weights::kCodeBits == 8;

  template <bool kFirstUnit>
  HWY_INLINE static void add_unit(Sums& sums, Weights& weights, const std::int8_t* data, int half = 0) {
    HWY_UNROLL(4)
    for (int step = 0; step < kUnitSteps; ++step) {
      I32s codes[kVectors];
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        codes[v] = weights.step(v, step);
        if (kInHalves) codes[v] = hn::And(hn::ShiftRightSame(codes[v], 4 * half), hn::Set(kI32, 0x0f0f0f0f));
      }
      HWY_UNROLL(6)
      for (int r = 0; r < kRows; ++r) {
        std::int32_t four = 0;
        std::memcpy(&four, data + r * BlockFormat::kUnitInputs + step * own::kStepBytes, sizeof four);
        const I32s values = hn::Set(kI32, four);
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v) {
          if (kFirstUnit && step == 0) {
            add_products<Instructions, true>(sums[r][v], codes[v], values);
          } else {
            add_products<Instructions, false>(sums[r][v], codes[v], values);
          }
        }
      }
    }
    weights.advance(1);
  }

  HWY_INLINE static void sum_in_32_bits(Sums& sums, Weights& weights, const std::int8_t* data,
                                        const RoundedTerms* terms, std::int64_t units) {
    BLOCQ_FOR_EACH_R_AND_V sums[r][v] = hn::Set(kI32, terms[r].offset);
    do {
      add_unit<false>(sums, weights, std::exchange(data, data + own::kRoundedUnitBytes));
    } while (--units > 0);
  }

  HWY_INLINE static void sum_in_16_bits(Sums& sums, Weights& weights, const std::int8_t* data,
                                        const RoundedTerms* terms, std::int64_t units) {
    // The registers have no room for the sums of earlier stretches.
    alignas(kCacheLine) std::int32_t earlier[kRows * kVectors * kLanes];
    int half = 0;
    for (bool first = true;; first = false) {
      const std::int64_t stretch = std::min<std::int64_t>(units, 2);
      add_unit<true>(sums, weights, data, half);
      if (stretch == 2) add_unit<false>(sums, weights, data + own::kRoundedUnitBytes, half);
      const I16s factor = hn::Set(kI16, half == 1 ? 16 : 1);
      BLOCQ_FOR_EACH_R_AND_V sums[r][v] =
          hn::WidenMulPairwiseAdd(kI32, hn::BitCast(kI16, sums[r][v]), factor);
      std::int32_t* const kept = hidden(earlier);
      if (HWY_LIKELY(first)) {
        BLOCQ_FOR_EACH_R_AND_V sums[r][v] += hn::Set(kI32, terms[r].offset);
      } else {
        BLOCQ_FOR_EACH_R_AND_V sums[r][v] += hn::Load(kI32, kept + (r * kVectors + v) * kLanes);
      }
      if (kInHalves) half ^= 1;
      if (half == 1) {
        weights.advance(-stretch);
      } else {
        units -= stretch;
        if (HWY_LIKELY(units == 0)) return;
        data += 2 * own::kRoundedUnitBytes;
      }
      BLOCQ_FOR_EACH_R_AND_V hn::Store(sums[r][v], kI32, kept + (r * kVectors + v) * kLanes);
    }
  }

  HWY_INLINE static void add_to_totals(Sums& sums, const Weights& weights, const RoundedTerms* terms,
                                       bool centred, float* totals) {
    F32s reals[kRows][kVectors];
    BLOCQ_FOR_EACH_R_AND_V reals[r][v] = hn::ConvertTo(kF32, sums[r][v]);
    if (!centred) {
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        const F32s zero_points = weights.zero_points(v);
        HWY_UNROLL(6)
        for (int r = 0; r < kRows; ++r)
          reals[r][v] = hn::MulAdd(zero_points, hn::Set(kF32, terms[r].negated_sum), reals[r][v]);
      }
    }
    F32s scales[kVectors];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) scales[v] = weights.scales(v);
    BLOCQ_FOR_EACH_R_AND_V {
      float* total = totals + r * kBlockColumns + v * kLanes;
      hn::Store(hn::MulAdd(reals[r][v], hn::Set(kF32, terms[r].scale) * scales[v], hn::Load(kF32, total)),
                kF32, total);
    }
  }
};

#undef BLOCQ_FOR_EACH_R_AND_V

/// Multiplies up to 3 rows by the codes as they are stored. A single row is bound by memory, so it reads one
/// panel at a time, in address order.
template <class Instructions, int kBits, int kRows>
HWY_NOINLINE void multiply_few(const BlockwiseProduct& product, std::int64_t row) {
  constexpr int kVectors = kRows == 1 ? kVectorsPerPanel : kTileVectors;
  using Weights = StoredWeights<kBits, kVectors>;
  const std::int64_t ahead =
      kRows == 1 ? kPrefetchBytes : kVectors / kVectorsPerPanel * product.format.panel_bytes();
  for (std::int64_t column = 0; column < product.panels * kPanelColumns; column += kVectors * kLanes) {
    Tile<Instructions, kRows, kVectors, Weights>::multiply(product, Weights(product, column, 0, ahead), row,
                                                           column, {0, product.format.blocks()});
  }
}

/// kBits is 8, or 4 for any smaller number.
template <class Instructions, int kBits>
HWY_NOINLINE void multiply_unpacked(const BlockwiseProduct& product, std::int64_t rows, std::int64_t column,
                                    Range blocks) {
  using Weights = UnpackedWeights<kBits>;
  const bool is_last = blocks.end == product.format.blocks() &&
                       column + kTileVectors * kLanes >= product.panels * kPanelColumns;
  for (std::int64_t row = 0; row < rows; row += own::kRoundedTileRows) {
    Tile<Instructions, own::kRoundedTileRows, kTileVectors, Weights>::multiply(
        product, Weights(product.scratch), row, column, blocks);
    if (is_last) product.finish_before(row + own::kRoundedTileRows);
  }
}

template <class Instructions, int kBits>
void multiply_as(const BlockwiseProduct& product) {
  constexpr bool kIsWide = kBits == 8 && Instructions::kByteArithmetic != own::Arithmetic::Quads;
  const std::int64_t blocks = product.format.blocks();
  const std::int64_t at_once = own::blocks_to_unpack(product.format);
  std::int64_t row = product.rows.count / own::kRoundedTileRows * own::kRoundedTileRows;
  for (std::int64_t column = 0; row > 0 && column < product.panels * kPanelColumns;
       column += kTileVectors * kLanes) {
    for (std::int64_t first = 0; first < blocks; first += at_once) {
      const Range some{first, std::min(first + at_once, blocks)};
      unpack<kBits>(product, column, some);
      multiply_unpacked<Instructions, kIsWide ? 8 : 4>(product, row, column, some);
    }
  }
  static constexpr std::array kFew = {multiply_few<Instructions, kBits, 1>,
                                      multiply_few<Instructions, kBits, 2>,
                                      multiply_few<Instructions, kBits, 3>};
  while (const std::int64_t left = product.rows.count - row) {
    const std::int64_t count = left == 4 ? 2 : std::min<std::int64_t>(left, 3);
    kFew[count - 1](product, std::exchange(row, row + count));
  }
}

template <class Instructions>
void multiply(const BlockwiseProduct& product) {
  const int bits = product.format.bits;
  (bits == 2   ? multiply_as<Instructions, 2>
   : bits == 4 ? multiply_as<Instructions, 4>
               : multiply_as<Instructions, 8>)(product);
}

}  // namespace blocq::HWY_NAMESPACE::blockwise
HWY_AFTER_NAMESPACE();

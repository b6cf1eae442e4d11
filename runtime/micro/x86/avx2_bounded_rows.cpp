#define BLOCQ_VECTOR_TARGET HWY_AVX2
#include "runtime/micro/x86/one_target.h"

#include <algorithm>

#include "runtime/micro/x86/avx2.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {
namespace {

using own::Stretch;
using own::Summing;

constexpr hn::ScalableTag<std::int8_t> kI8;
constexpr hn::ScalableTag<std::uint16_t> kU16;

// One burst of a tile.
struct Burst {
  U8s pairs[3];

  template <class Function>
  HWY_INLINE Burst map(const Function& function) const {
    return {{hn::BitCast(kU8, function(pairs[0])), hn::BitCast(kU8, function(pairs[1])),
             hn::BitCast(kU8, function(pairs[2]))}};
  }
};

// Adds up the lanes of each row's four steps. The totals lie at own::start_index().
template <class Add>
HWY_INLINE U8s lane_totals(const Burst& burst, const Add& add) {
  const auto fold = [&](auto tag, U8s a, U8s b) HWY_ATTR {
    return hn::BitCast(kU8, add(hn::InterleaveLower(tag, hn::BitCast(tag, a), hn::BitCast(tag, b)),
                                hn::InterleaveUpper(tag, hn::BitCast(tag, a), hn::BitCast(tag, b))));
  };
  return fold(hn::ScalableTag<std::int64_t>(), fold(kI32, burst.pairs[0], burst.pairs[1]),
              fold(kI32, burst.pairs[2], hn::Zero(kU8)));
}

HWY_INLINE I16s pair_products(U8s a, U8s b) {
  return hn::SatWidenMulPairwiseAdd(kI16, a, hn::BitCast(kI8, b));
}

// Energies are halved, so that they fit 16 bits. From this one on they may have been understated, by the cap
// on a factor or by saturation.
constexpr int kUnknownEnergy = UINT8_MAX * INT8_MAX;
// Of eight digits, each within 15 of zero.
constexpr int kDigitsNorm = 30;
static_assert(2 * kDigitsNorm * kDigitsNorm >= 8 * 15 * 15);

// At least half the largest sum of squares in any lane.
HWY_INLINE int energy_of(const Burst& magnitudes) {
  const Burst energies = magnitudes.map([](U8s magnitude) HWY_ATTR {
    return pair_products(magnitude,
                         hn::Min(hn::AverageRound(magnitude, hn::Zero(kU8)), hn::Set(kU8, INT8_MAX)));
  });
  const auto totals = hn::BitCast(kU16, lane_totals(energies, [](auto a, auto b) HWY_ATTR {
                                    return hn::SaturatedAdd(hn::BitCast(kU16, a), hn::BitCast(kU16, b));
                                  }));
  const hn::Half<decltype(kU16)> half;
  return hn::ReduceMax(half, hn::Max(hn::LowerHalf(half, totals), hn::UpperHalf(half, totals)));
}

// Whether no pair of products can saturate, whatever the weights: those are within 128, or 255 if the data is
// centred.
template <bool kCentred>
HWY_INLINE bool pairs_fit(const Burst& magnitudes) {
  const auto sums = [&](int i) HWY_ATTR { return pair_products(magnitudes.pairs[i], hn::Set(kU8, 1)); };
  return hn::AllFalse(
      kI16, hn::Max(hn::Max(sums(0), sums(1)), sums(2)) > hn::Set(kI16, kCentred ? INT8_MAX : UINT8_MAX));
}

HWY_INLINE Burst load_burst(const std::byte* from) {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(from);
  return {{hn::Load(kU8, bytes), hn::Load(kU8, bytes + sizeof(U8s)), hn::Load(kU8, bytes + 2 * sizeof(U8s))}};
}

HWY_INLINE void store_burst(const Burst& burst, std::byte* to) {
  HWY_UNROLL(3)
  for (int i = 0; i < 3; ++i)
    hn::Store(burst.pairs[i], kU8, reinterpret_cast<std::uint8_t*>(to) + i * sizeof(U8s));
}

// Gathers the bursts that are summed in one way, and opens a stretch whenever the last cannot take the next.
template <bool kCentred, Summing kSumming>
class StretchWriter {
 public:
  HWY_INLINE void add(const std::byte* burst, std::int64_t index, std::int32_t bound, Stretch*& next) {
    bound_ += bound;
    if (bound_ > INT16_MAX || index != end_) {
      open_ = next++;
      open_->data = burst;
      open_->first_burst = index;
      open_->bursts = 0;
      open_->summing = kSumming;
      bound_ = bound;
      starts_ = hn::Zero(kI32);
    }
    ++open_->bursts;
    end_ = index + 1;
    if constexpr (kCentred) cancel_weight_shift(load_burst(burst));
  }

 private:
  HWY_INLINE void cancel_weight_shift(const Burst& burst) {
    const Burst sums = burst.map([](U8s values) HWY_ATTR { return pair_products(hn::Set(kU8, 1), values); });
    const I16s totals = hn::BitCast(kI16, lane_totals(sums, [](auto a, auto b) HWY_ATTR {
                                      return hn::BitCast(kI16, a) + hn::BitCast(kI16, b);
                                    }));
    starts_ = kSumming == Summing::Pairs
                  ? starts_ - hn::WidenMulPairwiseAdd(kI32, totals, hn::Set(kI16, 128))
                  : hn::BitCast(kI32, hn::BitCast(kI16, starts_) - hn::ShiftLeft<7>(totals));
    hn::StoreU(starts_, kI32, open_->starts.data());
  }

  I32s starts_{};
  std::int32_t bound_ = 0;
  std::int64_t end_ = -1;
  Stretch* open_ = nullptr;
};

// Bursts are measured some at a time before any is judged, so that no branch waits for a square root.
struct Measures {
  static constexpr std::int64_t kMostBursts = 32;

  /// Above the root of each burst's energy, or large enough to fail any bound.
  std::array<std::int32_t, kMostBursts> norms{};
  std::array<bool, kMostBursts> pairs_fit;
};

// Also copies the bursts, less the centre, to `output`.
template <bool kCentred>
HWY_INLINE void measure(const std::uint8_t* const* rows, std::int64_t offset, std::int64_t bursts, U8s centre,
                        std::byte* output, Measures& measures) {
  for (std::int64_t i = 0; i < bursts; ++i, offset += own::kBurstBytes) {
    const auto pair = [&](int row) HWY_ATTR {
      const hn::Half<decltype(kU8)> half;
      return hn::Combine(kU8, hn::LoadU(half, rows[row + 3] + offset), hn::LoadU(half, rows[row] + offset));
    };
    const Burst burst = {{pair(0), pair(1), pair(2)}};
    store_burst(burst.map([&](U8s x) HWY_ATTR { return x - centre; }), output + i * own::kTileBurstBytes);
    const Burst magnitudes = burst.map([&](U8s x) HWY_ATTR { return kCentred ? hn::AbsDiff(x, centre) : x; });
    measures.norms[i] = energy_of(magnitudes);
    measures.pairs_fit[i] = pairs_fit<kCentred>(magnitudes);
  }
  for (std::int64_t i = 0; i < bursts; i += kLanes) {
    const I32s energies = hn::LoadU(kI32, &measures.norms[i]);
    const I32s norms = hn::ConvertInRangeTo(kI32, hn::Sqrt(hn::ConvertTo(kF32, energies))) + hn::Set(kI32, 1);
    hn::StoreU(hn::IfThenElse(energies < hn::Set(kI32, kUnknownEnergy), norms, hn::Set(kI32, INT16_MAX + 1)),
               kI32, &measures.norms[i]);
  }
}

// Leaves the low digits of a burst, which is less the centre, in its place.
HWY_INLINE void split_digits(std::byte* burst, U8s centre, std::byte* high_digits) {
  const Burst data = load_burst(burst).map([&](U8s x) HWY_ATTR { return x + centre; });
  const U8s mask = hn::Set(kU8, 15);
  store_burst(data.map([&](U8s x) HWY_ATTR { return (x & mask) - (centre & mask); }), burst);
  store_burst(data.map([&](U8s x) HWY_ATTR { return hn::ShiftRight<4>(x) - hn::ShiftRight<4>(centre); }),
              high_digits);
}

}  // namespace

template <bool kCentred>
Stretch* cut_tile(const own::BoundedForm& form, std::span<const std::byte* const> tile_rows, std::byte* data,
                  std::byte* high_digits, Stretch* next) {
  // A low tile repeats its last row.
  const std::uint8_t* rows[own::kBoundedTileRows];
  HWY_UNROLL(6)
  for (std::size_t r = 0; r < own::kBoundedTileRows; ++r)
    rows[r] = reinterpret_cast<const std::uint8_t*>(tile_rows[std::min(r, tile_rows.size() - 1)]);
  const U8s centre = kCentred ? hn::Set(kU8, form.centre) : hn::Zero(kU8);
  StretchWriter<kCentred, Summing::Whole> whole;
  StretchWriter<kCentred, Summing::Pairs> pairs;
  StretchWriter<kCentred, Summing::HighDigits> high;
  Measures measures;
  std::int64_t index = 0;
  for (const std::int64_t run : form.run_offsets) {
    for (std::int64_t first = 0; first < form.bursts_per_run; first += Measures::kMostBursts) {
      const std::int64_t bursts = std::min(Measures::kMostBursts, form.bursts_per_run - first);
      measure<kCentred>(rows, run + first * own::kBurstBytes, bursts, centre, data, measures);
      for (std::int64_t i = 0; i < bursts; ++i, ++index, data += own::kTileBurstBytes) {
        const std::int32_t weight_bound = form.weight_bounds[index];
        const std::int32_t bound = measures.norms[i] * weight_bound;
        // The bound covers each pair too, unless the weights are shifted.
        if (bound <= INT16_MAX && (!kCentred || measures.pairs_fit[i])) {
          whole.add(data, index, bound, next);
        } else if (measures.pairs_fit[i]) {
          pairs.add(data, index, 0, next);
        } else {
          split_digits(data, centre, high_digits);
          whole.add(data, index, kDigitsNorm * weight_bound, next);
          high.add(high_digits, index, kDigitsNorm * weight_bound, next);
          high_digits += own::kTileBurstBytes;
        }
      }
    }
  }
  return next;
}

}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace blocq::own {

Stretch* avx2::cut_tile(const BoundedForm& form, std::span<const std::byte* const> rows, std::byte* data,
                        std::byte* high_digits, Stretch* next) {
  return (form.centred ? N_AVX2::cut_tile<true> : N_AVX2::cut_tile<false>)(form, rows, data, high_digits,
                                                                           next);
}

}  // namespace blocq::own

#define BLOCQ_VECTOR_TARGET HWY_AVX2
#include "runtime/micro/x86/one_target.h"

#include <algorithm>
#include <bit>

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

// An energy is a sum of squares. It is halved here, so that it fits 16 bits. A result this large may be too
// low, since energy_of() caps a factor at 127 and saturates its sums.
constexpr int kUnknownEnergy = UINT8_MAX * INT8_MAX;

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

// For each step, in both halves of the vector: whether a pair of products could saturate in some row, given
// the worst weights. Weights are within 128 in magnitude, or from 0 to 255 if the data is centred. Centred
// values of opposite signs partly cancel, so each sign is checked by itself.
template <bool kCentred>
HWY_INLINE auto steps_at_risk(const Burst& burst, U8s centre) {
  const auto largest_pair = [](const Burst& values) HWY_ATTR {
    const auto sums = [&](int i) HWY_ATTR { return pair_products(values.pairs[i], hn::Set(kU8, 1)); };
    return hn::Max(hn::Max(sums(0), sums(1)), sums(2));
  };
  const I16s largest =
      kCentred ? hn::Max(largest_pair(burst.map([&](U8s x) HWY_ATTR { return hn::SaturatedSub(x, centre); })),
                         largest_pair(burst.map([&](U8s x) HWY_ATTR { return hn::SaturatedSub(centre, x); })))
               : largest_pair(burst);
  const I32s excess = hn::BitCast(kI32, hn::ShiftRight<kCentred ? 7 : 8>(largest));
  return (excess | hn::SwapAdjacentBlocks(excess)) > hn::Zero(kI32);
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

// Appends the bursts that are summed in one way to a stretch. It opens a new one if the bound would pass 16
// bits, or if the burst is not adjacent to the last.
template <bool kCentred, Summing kSumming>
class StretchWriter {
 public:
  HWY_INLINE void add(const std::byte* burst, std::int64_t index, std::int32_t bound, Stretch*& next) {
    bound_ += bound;
    if (bound_ > INT16_MAX || index != end_) {
      open_ = next++;
      open_->data = burst;
      open_->first_burst = index;
      open_->count = 0;
      open_->summing = kSumming;
      bound_ = bound;
      starts_ = hn::Zero(kI32);
    }
    ++open_->count;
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

// Gathers the high digits of a tile's steps.
template <bool kCentred>
class HighStepWriter {
 public:
  explicit HighStepWriter(own::HighStep* steps) : next_step_(steps) {}

  /// Takes the high digits of the steps that are at risk, and returns what is left of the burst less the
  /// centre.
  HWY_INLINE Burst split(const Burst& burst, hn::Mask<decltype(kI32)> at_risk, U8s centre,
                         std::int64_t first_step, Stretch*& next) {
    const Burst high =
        burst.map([&](U8s x) HWY_ATTR { return hn::ShiftRight<4>(x) - hn::ShiftRight<4>(centre); });
    const auto words = [&](int pair) HWY_ATTR { return hn::BitCast(kI32, high.pairs[pair]); };
    const hn::ScalableTag<std::int64_t> i64;
    const auto early = hn::BitCast(i64, hn::InterleaveLower(kI32, words(0), words(1)));
    const auto late = hn::BitCast(i64, hn::InterleaveUpper(kI32, words(0), words(1)));
    const auto early_third = hn::BitCast(i64, hn::InterleaveLower(kI32, words(2), hn::Zero(kI32)));
    const auto late_third = hn::BitCast(i64, hn::InterleaveUpper(kI32, words(2), hn::Zero(kI32)));
    const std::array steps = {
        hn::InterleaveLower(i64, early, early_third), hn::InterleaveUpper(i64, early, early_third),
        hn::InterleaveLower(i64, late, late_third), hn::InterleaveUpper(i64, late, late_third)};
    for (std::uint64_t left = hn::BitsFromMask(kI32, at_risk) & 15; left != 0; left &= left - 1) {
      const int step = std::countr_zero(left);
      add(hn::BitCast(kU8, steps[step]), first_step + step, next);
    }
    const U8s kept = hn::Not(hn::BitCast(kU8, hn::VecFromMask(kI32, at_risk))) | hn::Set(kU8, 15);
    return burst.map([&](U8s x) HWY_ATTR { return (x & kept) - (centre & kept); });
  }

 private:
  HWY_INLINE void add(U8s digits, std::int64_t step, Stretch*& next) {
    if (!open_ || open_->count == own::HighStep::kMostInStretch) {
      open_ = next++;
      *open_ = {.data = reinterpret_cast<const std::byte*>(next_step_), .summing = Summing::HighDigits};
    }
    ++open_->count;
    hn::Store(hn::BitCast(kI32, digits), kI32, next_step_->words.data());
    next_step_++->words[own::HighStep::kNumberIndex] = static_cast<std::int32_t>(step);
    if constexpr (kCentred) {
      const I16s starts = hn::BitCast(kI16, hn::LoadU(kI32, open_->starts.data()));
      hn::StoreU(hn::BitCast(kI32, starts - hn::ShiftLeft<7>(pair_products(hn::Set(kU8, 1), digits))), kI32,
                 open_->starts.data());
    }
  }

  own::HighStep* next_step_;
  Stretch* open_ = nullptr;
};

HWY_INLINE Burst gather_burst(const std::uint8_t* const* rows, std::int64_t offset) {
  const auto pair = [&](int row) HWY_ATTR {
    const hn::Half<decltype(kU8)> half;
    return hn::Combine(kU8, hn::LoadU(half, rows[row + 3] + offset), hn::LoadU(half, rows[row] + offset));
  };
  return {{pair(0), pair(1), pair(2)}};
}

// The norms of this many bursts are computed before any is compared, so that no branch waits for a square
// root.
constexpr std::int64_t kMostMeasured = 32;

// Replaces each energy by an upper bound on its square root. An unknown energy gets a value that fails any
// bound.
HWY_INLINE void energies_to_norms(std::int32_t* values, std::int64_t count) {
  for (std::int64_t i = 0; i < count; i += kLanes) {
    const I32s energies = hn::LoadU(kI32, values + i);
    const I32s norms = hn::ConvertInRangeTo(kI32, hn::Sqrt(hn::ConvertTo(kF32, energies))) + hn::Set(kI32, 1);
    hn::StoreU(hn::IfThenElse(energies < hn::Set(kI32, kUnknownEnergy), norms, hn::Set(kI32, INT16_MAX + 1)),
               kI32, values + i);
  }
}

}  // namespace

template <bool kCentred>
Stretch* cut_tile(const own::BoundedParams& params, std::span<const std::byte* const> tile_rows,
                  std::byte* data, own::HighStep* high_steps, Stretch* next) {
  // A tile with fewer than six rows repeats its last one.
  const std::uint8_t* rows[own::kBoundedTileRows];
  HWY_UNROLL(6)
  for (std::size_t r = 0; r < own::kBoundedTileRows; ++r)
    rows[r] = reinterpret_cast<const std::uint8_t*>(tile_rows[std::min(r, tile_rows.size() - 1)]);
  const U8s centre = kCentred ? hn::Set(kU8, params.centre) : hn::Zero(kU8);
  StretchWriter<kCentred, Summing::Whole> whole;
  StretchWriter<kCentred, Summing::Pairs> pairs;
  HighStepWriter<kCentred> high(high_steps);
  std::array<std::int32_t, kMostMeasured> norms{};
  std::int64_t index = 0;
  for (const std::int64_t run : params.run_offsets) {
    for (std::int64_t first = 0; first < params.bursts_per_run; first += kMostMeasured) {
      const std::int64_t bursts = std::min(kMostMeasured, params.bursts_per_run - first);
      for (std::int64_t i = 0; i < bursts; ++i) {
        Burst burst = gather_burst(rows, run + (first + i) * own::kBurstBytes);
        const auto at_risk = steps_at_risk<kCentred>(burst, centre);
        burst = hn::AllFalse(kI32, at_risk)
                    ? burst.map([&](U8s x) HWY_ATTR { return x - centre; })
                    : high.split(burst, at_risk, centre, (index + i) * own::kBurstSteps, next);
        store_burst(burst, data + i * own::kTileBurstBytes);
        norms[i] = energy_of(kCentred ? burst.map([](U8s x) HWY_ATTR { return hn::Abs(hn::BitCast(kI8, x)); })
                                      : burst);
      }
      energies_to_norms(norms.data(), bursts);
      for (std::int64_t i = 0; i < bursts; ++i, ++index, data += own::kTileBurstBytes) {
        const std::int32_t bound = norms[i] * params.weight_bounds[index];
        bound <= INT16_MAX ? whole.add(data, index, bound, next) : pairs.add(data, index, 0, next);
      }
    }
  }
  return next;
}

}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace blocq::own {

Stretch* avx2::cut_tile(const BoundedParams& params, std::span<const std::byte* const> rows, std::byte* data,
                        HighStep* high_steps, Stretch* next) {
  return (params.centred ? N_AVX2::cut_tile<true> : N_AVX2::cut_tile<false>)(params, rows, data, high_steps,
                                                                             next);
}

}  // namespace blocq::own

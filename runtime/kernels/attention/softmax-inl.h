// All that attention does between its two products. Included once per instruction set.
#if defined(BLOCQ_ATTENTION_SOFTMAX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BLOCQ_ATTENTION_SOFTMAX_INL_H
#undef BLOCQ_ATTENTION_SOFTMAX_INL_H
#else
#define BLOCQ_ATTENTION_SOFTMAX_INL_H
#endif

#include <algorithm>
#include <limits>

#include "runtime/kernels/attention/convert-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE::attention {

using own::attention::Columns;
using own::attention::Excess;
using own::attention::MaskTile;
using own::attention::Softmax;
using own::attention::WeightRounding;

enum class Masking : std::uint8_t { None, AddToRows, Add, FillRows, Fill };

template <bool kFromSums, Masking kMasking, bool kRounds>
void apply_stage_as(const Columns& columns, const ScoreStage& stage, Excess excess, const MaskTile& mask) {
  const auto [values, rows, width] = columns;
  const F32s factor = splat(stage.factor);
  const Clamp clamp(stage.rounding.value_or(StepRounding()));
  const F32s fill = splat(mask.step.fill);
  const bool fills_where_set = mask.step.kind == ScoreStep::Kind::FillWhere;
  const auto inverts = hn::FirstN(kI32, fills_where_set ? kLanes : 0);
  const std::int64_t mask_stride = mask.row_stride;
  const auto* addends = static_cast<const float*>(mask.values);
  const auto* choices = static_cast<const std::uint8_t*>(mask.values);
  for (std::int64_t column = 0; column < width; column += kLanes) {
    const I32s column_excess = kFromSums ? hn::Load(kI32, excess.columns + column) : hn::Zero(kI32);
    float* at = values + column;
    HWY_UNROLL(2)
    for (std::int64_t row = 0; row < rows; ++row, at += width) {
      F32s x = hn::Load(kF32, at);
      if constexpr (kFromSums)
        x = hn::ConvertTo(kF32, hn::BitCast(kI32, x) - column_excess - hn::Set(kI32, excess.rows[row]));
      if constexpr (kMasking == Masking::AddToRows) {
        x = hn::MulAdd(x, factor, splat(addends[row * mask_stride]));
      } else if constexpr (kMasking == Masking::Add) {
        x = hn::MulAdd(x, factor, hn::Load(kF32, addends + row * mask_stride + column));
      } else if constexpr (kMasking != Masking::None) {
        const I32s choice =
            kMasking == Masking::FillRows
                ? hn::Set(kI32, choices[row * mask_stride])
                : hn::PromoteTo(kI32, hn::LoadU(kQuarterU8, choices + row * mask_stride + column));
        x = hn::IfThenElse(hn::RebindMask(kF32, hn::Xor(choice == hn::Zero(kI32), inverts)), fill,
                           x * factor);
      } else if constexpr (!kRounds) {
        x *= factor;
      }
      hn::Store(kRounds ? nearest(clamp(x)) : x, kF32, at);
    }
  }
}

template <Masking kMasking>
void apply_masking(const Columns& columns, const ScoreStage& stage, const Excess* excess,
                   const MaskTile& mask) {
  const auto loop =
      excess
          ? (stage.rounding ? apply_stage_as<true, kMasking, true> : apply_stage_as<true, kMasking, false>)
          : (stage.rounding ? apply_stage_as<false, kMasking, true> : apply_stage_as<false, kMasking, false>);
  loop(columns, stage, excess ? *excess : Excess(), mask);
}

inline void apply_stage(const Columns& columns, const ScoreStage& stage, const Excess* excess,
                        const MaskTile* mask) {
  if (!mask) return apply_masking<Masking::None>(columns, stage, excess, {});
  const auto loop =
      mask->step.kind == ScoreStep::Kind::Add
          ? (mask->per_column ? apply_masking<Masking::Add> : apply_masking<Masking::AddToRows>)
          : (mask->per_column ? apply_masking<Masking::Fill> : apply_masking<Masking::FillRows>);
  loop(columns, stage, excess, *mask);
}

inline void hide_future(const Columns& scores, std::int64_t hidden_in_first_row) {
  const F32s hidden_score = splat(-std::numeric_limits<float>::infinity());
  for (std::int64_t row = 0; row < scores.rows; ++row) {
    const std::int64_t count = std::min(hidden_in_first_row + row, scores.width);
    for (std::int64_t i = 0; i < count; i += kLanes) {
      float* at = scores.values + row * scores.width + i;
      hn::Store(hn::IfThenElse(hn::FirstN(kF32, count - i), hidden_score, hn::Load(kF32, at)), kF32, at);
    }
  }
}

/// 2^(difference * factor), by the polynomial of softmax_term.
HWY_INLINE F32s term(F32s difference, F32s factor) {
  const F32s rounder = splat(softmax_term::kRounder);
  const F32s whole = hn::MulAdd(difference, factor, rounder);
  const F32s rest = hn::MulAdd(difference, factor, rounder - whole);
  F32s power = splat(softmax_term::kPolynomial[0]);
  HWY_UNROLL(5)
  for (std::size_t i = 1; i < softmax_term::kPolynomial.size(); ++i)
    power = hn::MulAdd(power, rest, splat(softmax_term::kPolynomial[i]));
  const auto vanishes = whole < splat(softmax_term::kLowestRounded);
  return hn::IfThenZeroElse(vanishes, power * hn::BitCast(kF32, hn::ShiftLeft<23>(hn::BitCast(kI32, whole))));
}

HWY_INLINE F32s largest_in_column(const float* at, std::int64_t rows, std::int64_t width, F32s so_far) {
  // Four at once, since each maximum waits for the one before.
  F32s largest[4] = {so_far, so_far, so_far, so_far};
  for (; rows >= 4; rows -= 4) {
    HWY_UNROLL(4)
    for (F32s& one : largest) one = hn::Max(one, hn::Load(kF32, std::exchange(at, at + width)));
  }
  for (; rows > 0; --rows, at += width) largest[0] = hn::Max(largest[0], hn::Load(kF32, at));
  return hn::Max(hn::Max(largest[0], largest[1]), hn::Max(largest[2], largest[3]));
}

inline void exponentiate(const Columns& scores, const Softmax& softmax) {
  const auto [values, rows, width] = scores;
  const F32s factor = splat(softmax.exponent_factor);
  F32s upcoming = largest_in_column(values, rows, width, hn::Load(kF32, softmax.largest));
  for (std::int64_t column = 0; column < width; column += kLanes) {
    const F32s before = hn::Load(kF32, softmax.largest + column);
    // Computing a term is bound by latency, so the next vector's largest score is found in the same loop at
    // no cost.
    const std::int64_t to_next = column + kLanes < width ? kLanes : 0;
    const F32s largest = std::exchange(upcoming, hn::Load(kF32, softmax.largest + column + to_next));
    const F32s correction = term(before - largest, factor);
    F32s sum = hn::Zero(kF32);
    float* at = values + column;
    HWY_UNROLL(2)
    for (std::int64_t row = 0; row < rows; ++row, at += width) {
      upcoming = hn::Max(upcoming, hn::Load(kF32, at + to_next));
      const F32s one = term(hn::Load(kF32, at) - largest, factor);
      hn::Store(one, kF32, at);
      sum += one;
    }
    hn::Store(largest, kF32, softmax.largest + column);
    hn::Store(correction, kF32, softmax.correction + column);
    hn::Store(hn::MulAdd(hn::Load(kF32, softmax.total + column), correction, sum), kF32,
              softmax.total + column);
  }
}

/// `kPerStep` weights of one column fill a step's four bytes. With 1, they stay floats.
template <int kPerStep, bool kRoundsAgain>
void round_weights_as(const Columns& terms, const WeightRounding& rounding) {
  const auto [values, rows, width] = terms;
  const hn::ScalableTag<std::uint32_t> words;
  // Several weights are packed into a word by shifting and adding their rounded bits. `offset` then adds the
  // zero point, removes kRounderBits, and biases each field to unsigned so that none borrows from its
  // neighbour. A final XOR removes that bias.
  constexpr std::uint32_t kOnes = kPerStep == 4 ? 0x01010101 : 0x00010001;
  constexpr std::uint32_t kSign = kPerStep == 4 ? 0x80 : 0x8000;
  const auto offset = hn::Set(words, (rounding.to.zero_point + kSign - kRounderBits) * kOnes);
  const F32s highest = splat(rounding.roundings[0].highest);
  for (std::int64_t column = 0; column < width; column += kLanes) {
    const F32s total = hn::Load(kF32, rounding.softmax.total + column);
    const auto is_number = total > hn::Zero(kF32);
    const F32s multiplier = term(hn::Load(kF32, rounding.largest_then + column) -
                                     hn::Load(kF32, rounding.softmax.largest + column),
                                 splat(rounding.softmax.exponent_factor)) *
                            (splat(rounding.roundings[0].multiplier) / total);
    const auto unrounded = [&](std::int64_t row) HWY_ATTR {
      const F32s scaled = hn::Load(kF32, values + row * width + column) * multiplier;
      F32s steps = hn::IfThenElseZero(is_number, hn::Min(scaled, highest));
      if constexpr (kRoundsAgain) {
        for (const StepRounding& next : rounding.roundings.subspan(1)) steps = Clamp(next)(nearest(steps));
      }
      return steps;
    };
    if constexpr (kPerStep == 1) {
      for (std::int64_t row = 0; row < rows; ++row)
        hn::Store(nearest(unrounded(row)), kF32, values + row * width + column);
    } else {
      auto* output = reinterpret_cast<std::uint32_t*>(rounding.panels +
                                                      column / own::kPanelColumns * rounding.panel_stride) +
                     column % own::kPanelColumns;
      const auto pack = [&](std::int64_t first, std::int64_t count) HWY_ATTR {
        auto word = hn::Zero(words);
        HWY_UNROLL(4)
        for (int i = kPerStep - 1; i >= 0; --i) {
          const F32s steps = i < count ? unrounded(first + i) : hn::Zero(kF32);
          word = hn::ShiftLeft<32 / kPerStep>(word) + hn::BitCast(words, steps + splat(kRounder));
        }
        hn::Store(hn::Xor(word + offset, hn::Set(words, kSign * kOnes)), words, output);
        output += own::kPanelColumns;
      };
      std::int64_t row = 0;
      for (; row + kPerStep <= rows; row += kPerStep) pack(row, kPerStep);
      if (row < rows) pack(row, rows - row);
    }
  }
}

template <int kPerStep>
void round_weights_to(const Columns& terms, const WeightRounding& rounding) {
  (rounding.roundings.size() > 1 ? round_weights_as<kPerStep, true>
                                 : round_weights_as<kPerStep, false>)(terms, rounding);
}

inline void round_weights(const Columns& terms, const WeightRounding& rounding) {
  const std::int64_t bytes = rounding.to.bytes();
  (bytes == 4   ? round_weights_to<1>
   : bytes == 2 ? round_weights_to<2>
                : round_weights_to<4>)(terms, rounding);
}

inline void scale_columns(const Columns& columns, const float* factors) {
  const auto [values, rows, width] = columns;
  for (std::int64_t column = 0; column < width; column += kLanes) {
    const F32s factor = hn::Load(kF32, factors + column);
    const auto is_zero = factor == hn::Zero(kF32);
    for (float* at = values + column; at < values + rows * width; at += width)
      hn::Store(hn::IfThenZeroElse(is_zero, hn::Load(kF32, at) * factor), kF32, at);
  }
}

}  // namespace blocq::HWY_NAMESPACE::attention
HWY_AFTER_NAMESPACE();

#endif

// Attention's changes of encoding. Included once per instruction set, hence Highway's guard.
#if defined(BLOCQ_ATTENTION_CONVERT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BLOCQ_ATTENTION_CONVERT_INL_H
#undef BLOCQ_ATTENTION_CONVERT_INL_H
#else
#define BLOCQ_ATTENTION_CONVERT_INL_H
#endif

#include <type_traits>

#include "runtime/kernels/attention/loops.h"
#include "runtime/micro/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE::attention {

using own::attention::Conversion;
using own::attention::Encoding;

/// Adding kRounder to a small float x rounds it, ties to even: the sum's bits are kRounderBits + round(x).
inline constexpr float kRounder = 0x1.8p23F;
inline constexpr std::uint32_t kRounderBits = 0x4B400000;

HWY_INLINE F32s splat(float value) { return hn::Set(kF32, value); }

/// A StepRounding's multiplication and clamp, in registers.
struct Clamp {
  HWY_INLINE explicit Clamp(const StepRounding& rounding)
      : multiplier(splat(rounding.multiplier)),
        lowest(splat(rounding.lowest)),
        highest(splat(rounding.highest)) {}

  HWY_INLINE F32s operator()(F32s value) const {
    const F32s steps = value * multiplier;
    // x86's maximum gives its second operand for NaN.
    const F32s raised = HWY_ARCH_X86 ? hn::Max(steps, lowest) : hn::IfThenElse(steps > lowest, steps, lowest);
    return hn::Min(raised, highest);
  }

  F32s multiplier;
  F32s lowest;
  F32s highest;
};

/// Two additions are as fast as the rounding instruction, and every CPU has them.
HWY_INLINE F32s nearest(F32s small) { return (small + splat(kRounder)) - splat(kRounder); }

/// `To` is float or unsigned. Signed results have the same low bits.
template <class From, class To, bool kRounds>
void convert_rows(const Conversion& conversion) {
  const hn::Rebind<From, hn::ScalableTag<float>> from_tag;
  const hn::Rebind<To, hn::ScalableTag<float>> to_tag;
  const Clamp clamp(conversion.rounding.value_or(StepRounding()));
  const I32s from_zero = hn::Set(kI32, conversion.from.zero_point);
  const I32s to_zero = hn::Set(kI32, conversion.to.zero_point);
  const auto store = [&](I32s steps, To* output, std::int64_t left) HWY_ATTR {
    if constexpr (std::is_same_v<To, float>) {
      store_up_to(hn::ConvertTo(kF32, steps), to_tag, output, left);
    } else {
      const auto words = hn::BitCast(hn::ScalableTag<std::uint32_t>(), steps + to_zero);
      store_up_to(hn::TruncateTo(to_tag, words), to_tag, output, left);
    }
  };
  const std::int64_t count = conversion.count;
  for (std::int64_t row = 0; row < conversion.rows; ++row) {
    const From* input = static_cast<const From*>(conversion.input) + row * conversion.input_stride;
    To* output = static_cast<To*>(conversion.output) + row * conversion.output_stride;
    for (std::int64_t i = 0; i < count; i += kLanes) {
      const auto loaded = load_up_to(from_tag, input + i, count - i);
      if constexpr (!std::is_same_v<From, float>) {
        const I32s steps = hn::PromoteTo(kI32, loaded) - from_zero;
        store(kRounds ? rounded(clamp(hn::ConvertTo(kF32, steps))) : steps, output + i, count - i);
      } else if constexpr (kRounds) {
        store(rounded(clamp(loaded)), output + i, count - i);
      } else if constexpr (std::is_same_v<To, float>) {
        store_up_to(loaded, to_tag, output + i, count - i);
      }
    }
  }
}

template <class From, class To>
void convert_between(const Conversion& conversion) {
  (conversion.rounding ? convert_rows<From, To, true> : convert_rows<From, To, false>)(conversion);
}

template <class From>
void convert_from(const Conversion& conversion) {
  const std::int64_t bytes = conversion.to.bytes();
  (bytes == 4   ? convert_between<From, float>
   : bytes == 2 ? convert_between<From, std::uint16_t>
                : convert_between<From, std::uint8_t>)(conversion);
}

inline void convert(const Conversion& conversion) {
  const Encoding::Type type = conversion.from.type;
  (type == Encoding::Type::Float32 ? convert_from<float>
   : type == Encoding::Type::Int8  ? convert_from<std::int8_t>
                                   : convert_from<std::uint8_t>)(conversion);
}

}  // namespace blocq::HWY_NAMESPACE::attention
HWY_AFTER_NAMESPACE();

#endif

// Vector loads and stores that the kernels share. Included once per instruction set, hence Highway's guard.
#if defined(BLOCQ_MICRO_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BLOCQ_MICRO_VECTOR_INL_H
#undef BLOCQ_MICRO_VECTOR_INL_H
#else
#define BLOCQ_MICRO_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <bit>
#include <cstdint>

#include "ir/quantization.h"
#include "runtime/step/requantization.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kF32;
inline constexpr hn::ScalableTag<std::int32_t> kI32;
inline constexpr hn::ScalableTag<std::int16_t> kI16;
inline constexpr hn::ScalableTag<std::uint8_t> kU8;
/// As many bytes as a vector has 32-bit lanes.
inline constexpr hn::Rebind<std::uint8_t, hn::ScalableTag<float>> kQuarterU8;
inline constexpr std::int64_t kLanes = hn::MaxLanes(kF32);

using F32s = hn::Vec<hn::ScalableTag<float>>;
using I32s = hn::Vec<hn::ScalableTag<std::int32_t>>;
using I16s = hn::Vec<hn::ScalableTag<std::int16_t>>;
using U8s = hn::Vec<hn::ScalableTag<std::uint8_t>>;

/// Hides a pointer's origin from the compiler, which then cannot hoist loads through it out of a loop, where
/// they would use up registers.
template <class T>
HWY_INLINE T* hidden(T* pointer) {
  asm volatile("" : "+r"(pointer));
  return pointer;
}

/// Signed bytes are handled as unsigned ones: flipping the top bit adds 128 to the value.
inline std::uint8_t sign_flip(const Quantization& quantization) {
  return quantization.type == DType::Int8 ? 0x80 : 0;
}
inline std::int32_t unsigned_zero_point(const Quantization& quantization) {
  return quantization.zero_point - quantization.lowest();
}

/// Touches no more than `count` elements, which may be more than a vector holds.
template <class D>
HWY_INLINE hn::Vec<D> load_up_to(D tag, const hn::TFromD<D>* from, std::int64_t count) {
  return HWY_LIKELY(count >= std::int64_t{hn::MaxLanes(tag)}) ? hn::LoadU(tag, from)
                                                              : hn::LoadN(tag, from, count);
}

template <class D>
HWY_INLINE void store_up_to(hn::Vec<D> vector, D tag, hn::TFromD<D>* to, std::int64_t count) {
  if (HWY_LIKELY(count >= std::int64_t{hn::MaxLanes(tag)})) {
    hn::StoreU(vector, tag, to);
  } else {
    hn::StoreN(vector, tag, to, count);
  }
}

/// Loads 8-bit values as floats, less their zero point and not yet scaled.
class ByteLoader {
 public:
  explicit ByteLoader(const Quantization& quantization)
      : marker_(hn::Set(kI32, std::bit_cast<std::int32_t>(kUnitBits) | sign_flip(quantization))),
        zero_(hn::Set(kF32, kUnitBits + static_cast<float>(unsigned_zero_point(quantization)))) {}

  HWY_INLINE F32s operator()(hn::Vec<decltype(kQuarterU8)> bytes) const {
    return hn::BitCast(kF32, hn::Xor(hn::PromoteTo(kI32, bytes), marker_)) - zero_;
  }
  HWY_INLINE F32s operator()(const std::uint8_t* from, std::int64_t count) const {
    return (*this)(load_up_to(kQuarterU8, from, count));
  }

 private:
  /// The lowest mantissa bit of 2^23 is worth 1, so putting a byte into the low bits adds its value, with no
  /// conversion instruction.
  static constexpr float kUnitBits = 0x1p23F;

  I32s marker_;
  F32s zero_;
};

/// To nearest, ties to even. The values must be below 2^31; those below -2^31 give the lowest integer, which
/// saturates rightly. Highway's own conversion spends instructions on values out of range.
template <class V>
HWY_INLINE auto rounded(V value) {
  using Integers = hn::Vec<hn::RebindToSigned<hn::DFromV<V>>>;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  if constexpr (sizeof value == 64) {
    return Integers{_mm512_cvtps_epi32(value.raw)};
  } else {
    return Integers{_mm256_cvtps_epi32(value.raw)};
  }
#else
  return Integers{hn::NearestInt(value)};
#endif
}

/// Stage 2 of a Requantization. `steps` is in steps of the first quantization.
HWY_INLINE F32s add_residual(const Requantization& requantization, F32s steps,
                             hn::Vec<decltype(kQuarterU8)> residual) {
  const F32s clamped = hn::Min(hn::Max(steps, hn::Set(kF32, requantization.inner_lowest)),
                               hn::Set(kF32, requantization.inner_highest));
  const F32s other = hn::MulAdd(hn::ConvertTo(kF32, hn::PromoteTo(kI32, residual)),
                                hn::Set(kF32, requantization.residual_multiplier),
                                hn::Set(kF32, requantization.residual_offset));
  return hn::MulAdd(hn::Round(clamped), hn::Set(kF32, requantization.inner_multiplier), other);
}

/// Rounds four vectors, ties to even, then adds the zero point, saturates and packs them into one vector of
/// bytes.
class BytePacker {
 public:
  explicit BytePacker(const Quantization& quantization)
      : zero_point_(hn::Set(kI16, static_cast<std::int16_t>(unsigned_zero_point(quantization)))),
        flip_(hn::Set(kU8, sign_flip(quantization))) {}

  HWY_INLINE U8s operator()(F32s a, F32s b, F32s c, F32s d) const {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    // x86 packs within 128-bit blocks, and one shuffle at the end restores the order.
    const I32s lane = hn::Iota(kI32, 0);
    const I32s source = hn::Add(hn::ShiftLeft<2>(hn::And(lane, hn::Set(kI32, kLanes / 4 - 1))),
                                hn::ShiftRight<kLanes / 8>(lane));
    const U8s packed = hn::ReorderDemote2To(kU8, shifted(hn::ReorderDemote2To(kI16, rounded(a), rounded(b))),
                                            shifted(hn::ReorderDemote2To(kI16, rounded(c), rounded(d))));
    const U8s bytes =
        hn::BitCast(kU8, hn::TableLookupLanes(hn::BitCast(kI32, packed), hn::IndicesFromVec(kI32, source)));
#else
    const U8s bytes = hn::OrderedDemote2To(kU8, shifted(hn::OrderedDemote2To(kI16, rounded(a), rounded(b))),
                                           shifted(hn::OrderedDemote2To(kI16, rounded(c), rounded(d))));
#endif
    return hn::Xor(bytes, flip_);
  }

 private:
  HWY_INLINE I16s shifted(I16s value) const { return hn::SaturatedAdd(value, zero_point_); }

  I16s zero_point_;
  U8s flip_;
};

}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

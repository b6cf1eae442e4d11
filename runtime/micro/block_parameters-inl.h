// Loads the scales and zero points of a block-quantized weight. Included once per instruction set.
#if defined(BLOCQ_MICRO_BLOCK_PARAMETERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BLOCQ_MICRO_BLOCK_PARAMETERS_INL_H
#undef BLOCQ_MICRO_BLOCK_PARAMETERS_INL_H
#else
#define BLOCQ_MICRO_BLOCK_PARAMETERS_INL_H
#endif

#include "ops/blockwise/format.h"
#include "runtime/micro/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {

/// `block` is the start of one panel's block, and `column` the first of the vector's outputs within the
/// panel.
HWY_INLINE F32s load_scales(const BlockFormat& format, const std::byte* block, std::int64_t column) {
  if (format.scale_type == DType::Float32)
    return hn::LoadU(kF32, reinterpret_cast<const float*>(block) + column);
  const hn::Rebind<std::uint16_t, decltype(kF32)> halves;
  const auto bits = hn::LoadU(halves, reinterpret_cast<const std::uint16_t*>(block) + column);
  if (format.scale_type == DType::BFloat16)
    return hn::BitCast(kF32, hn::ShiftLeft<16>(hn::PromoteTo(kI32, bits)));
  return hn::PromoteTo(kF32, hn::BitCast(hn::Rebind<hwy::float16_t, decltype(kF32)>(), bits));
}

HWY_INLINE F32s load_zero_points(const BlockFormat& format, const std::byte* block, std::int64_t column) {
  if (format.zero_points == BlockFormat::ZeroPoints::Centre)
    return hn::Set(kF32, static_cast<float>(format.centre()));
  const std::byte* all = block + format.scale_bytes();
  if (format.zero_points == BlockFormat::ZeroPoints::Floats)
    return hn::LoadU(kF32, reinterpret_cast<const float*>(all) + column);
  const auto bytes = hn::LoadU(kQuarterU8, reinterpret_cast<const std::uint8_t*>(all) + column);
  return hn::ConvertTo(kF32, hn::PromoteTo(kI32, bytes));
}

}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

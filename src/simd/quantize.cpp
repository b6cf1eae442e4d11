#include "simd/quantize.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/quantize.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::simd::HWY_NAMESPACE {
namespace {

using WordTag = hn::RebindToUnsigned<FloatTag>;
using ByteTag = hn::Rebind<std::uint8_t, FloatTag>;

/// `lowest` is 0 for unsigned bytes and -128 for signed ones.
void quantize_bytes(const float* input, float scale, std::int32_t zero_point, std::int32_t lowest,
                    std::uint8_t* output, std::int64_t count) {
  const Vector low = splat(static_cast<float>(lowest - zero_point));
  const Vector high = low + splat(255);
  const auto offset = hn::Set(WordTag(), static_cast<std::uint32_t>(zero_point));
  const auto quantized = [&](Vector x) HWY_ATTR {
    const Vector steps = x / splat(scale);
    const Vector rounded = hn::Min(hn::IfThenElse(steps > low, steps, low), high) + splat(kRounder);
    return hn::TruncateTo(ByteTag(), hn::BitCast(WordTag(), rounded) + offset);
  };
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) hn::StoreU(quantized(load(input + i)), ByteTag(), output + i);
  if (i < count)
    hn::StoreN(quantized(hn::LoadN(kFloats, input + i, count - i)), ByteTag(), output + i, count - i);
}

template <class Byte>
HWY_INLINE void dequantize_bytes(const Byte* input, float scale, std::int32_t zero_point, float* output,
                                 std::int64_t count) {
  const hn::Rebind<Byte, FloatTag> bytes;
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto steps = hn::PromoteTo(kInts, hn::LoadU(bytes, input + i)) - hn::Set(kInts, zero_point);
    store(hn::ConvertTo(kFloats, steps) * splat(scale), output + i);
  }
  for (; i < count; ++i) output[i] = static_cast<float>(input[i] - zero_point) * scale;
}

void dequantize_unsigned(const std::uint8_t* input, float scale, std::int32_t zero_point, float* output,
                         std::int64_t count) {
  dequantize_bytes(input, scale, zero_point, output, count);
}

void dequantize_signed(const std::int8_t* input, float scale, std::int32_t zero_point, float* output,
                       std::int64_t count) {
  dequantize_bytes(input, scale, zero_point, output, count);
}

}  // namespace
}  // namespace blocq::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace blocq::simd {

HWY_EXPORT(quantize_bytes);
HWY_EXPORT(dequantize_unsigned);
HWY_EXPORT(dequantize_signed);

void quantize(const float* input, float scale, std::int32_t zero_point, std::uint8_t* output,
              std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(quantize_bytes)(input, scale, zero_point, 0, output, count);
}

void quantize(const float* input, float scale, std::int32_t zero_point, std::int8_t* output,
              std::int64_t count) {
  auto* bytes = reinterpret_cast<std::uint8_t*>(output);
  HWY_DYNAMIC_DISPATCH(quantize_bytes)(input, scale, zero_point, INT8_MIN, bytes, count);
}

void dequantize(const std::uint8_t* input, float scale, std::int32_t zero_point, float* output,
                std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(dequantize_unsigned)(input, scale, zero_point, output, count);
}

void dequantize(const std::int8_t* input, float scale, std::int32_t zero_point, float* output,
                std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(dequantize_signed)(input, scale, zero_point, output, count);
}

}  // namespace blocq::simd
#endif

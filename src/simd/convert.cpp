#include "simd/convert.h"

#include "simd/quantize.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/convert.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::simd::HWY_NAMESPACE {
namespace {

template <class From, class To, class Function>
HWY_INLINE void convert_lanes(const void* from, void* to, std::int64_t count, Function function) {
  const hn::Rebind<From, FloatTag> source;
  const hn::Rebind<To, FloatTag> target;
  const auto* input = static_cast<const From*>(from);
  auto* output = static_cast<To*>(to);
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    hn::StoreU(function(hn::LoadU(source, input + i)), target, output + i);
  if (i < count) hn::StoreN(function(hn::LoadN(source, input + i, count - i)), target, output + i, count - i);
}

bool convert_array(DType from, const void* input, DType to, void* output, std::int64_t count) {
  if (from == DType::Int32 && to == DType::Float32) {
    convert_lanes<std::int32_t, float>(input, output, count,
                                       [](auto x) HWY_ATTR { return hn::ConvertTo(kFloats, x); });
    return true;
  }
  if (from == DType::Float32 && to == DType::Int32) {
    convert_lanes<float, std::int32_t>(input, output, count, [](Vector x) HWY_ATTR {
      return hn::ConvertTo(kInts, hn::IfThenZeroElse(hn::IsNaN(x), x));
    });
    return true;
  }
  if (from == DType::Bool && to == DType::Float32) {
    convert_lanes<std::uint8_t, float>(input, output, count, [](auto x) HWY_ATTR {
      return hn::Min(hn::ConvertTo(kFloats, hn::PromoteTo(kInts, x)), splat(1));
    });
    return true;
  }
  if (from == DType::BFloat16 && to == DType::Float32) {
    convert_lanes<std::uint16_t, float>(input, output, count, [](auto x) HWY_ATTR {
      return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::PromoteTo(kInts, x)));
    });
    return true;
  }
  if (from == DType::Float32 && to == DType::BFloat16) {
    // On the bits, because the CPU's own instruction flushes subnormal numbers.
    convert_lanes<float, std::uint16_t>(input, output, count, [](Vector x) HWY_ATTR {
      const hn::RebindToUnsigned<FloatTag> words;
      const auto bits = hn::BitCast(words, x);
      const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
      const auto nearest_even = hn::Add(hn::Add(bits, hn::Set(words, 0x7FFF)), is_odd);
      const auto quiet_nan = hn::Or(bits, hn::Set(words, 0x400000));
      const auto rounded = hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(x)), quiet_nan, nearest_even);
      return hn::TruncateTo(hn::Rebind<std::uint16_t, FloatTag>(), hn::ShiftRight<16>(rounded));
    });
    return true;
  }
// Without the CPU's own float16 instructions, Highway does not promise to keep infinities and NaN.
#if HWY_TARGET <= HWY_AVX2
  const hn::Rebind<hwy::float16_t, FloatTag> halves;
  const hn::Rebind<std::uint16_t, FloatTag> bits;
  if (from == DType::Float16 && to == DType::Float32) {
    convert_lanes<std::uint16_t, float>(input, output, count, [&](auto x) HWY_ATTR {
      return hn::PromoteTo(kFloats, hn::BitCast(halves, x));
    });
    return true;
  }
  if (from == DType::Float32 && to == DType::Float16) {
    convert_lanes<float, std::uint16_t>(
        input, output, count, [&](auto x) HWY_ATTR { return hn::BitCast(bits, hn::DemoteTo(halves, x)); });
    return true;
  }
#endif
  return false;
}

}  // namespace
}  // namespace blocq::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace blocq::simd {

HWY_EXPORT(convert_array);

bool try_convert(DType from, const void* input, DType to, void* output, std::int64_t count) {
  if (from == DType::UInt8 && to == DType::Float32) {
    dequantize(static_cast<const std::uint8_t*>(input), 1, 0, static_cast<float*>(output), count);
    return true;
  }
  if (from == DType::Int8 && to == DType::Float32) {
    dequantize(static_cast<const std::int8_t*>(input), 1, 0, static_cast<float*>(output), count);
    return true;
  }
  return HWY_DYNAMIC_DISPATCH(convert_array)(from, input, to, output, count);
}

}  // namespace blocq::simd
#endif

#include "simd/rotate.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/rotate.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace blocq::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

void rotate_vectors(const float* own, const float* other, const float* cosines, const float* sines,
                    float sign, std::int64_t count, float* output) {
  constexpr hn::ScalableTag<float> kTag;
  constexpr std::int64_t kLanes = hn::MaxLanes(kTag);
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto turned = hn::Set(kTag, sign) * hn::LoadU(kTag, other + i) * hn::LoadU(kTag, sines + i);
    hn::StoreU(hn::LoadU(kTag, own + i) * hn::LoadU(kTag, cosines + i) + turned, kTag, output + i);
  }
  for (; i < count; ++i) output[i] = own[i] * cosines[i] + sign * other[i] * sines[i];
}

}  // namespace blocq::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace blocq::simd {

HWY_EXPORT(rotate_vectors);

void rotate(const float* own, const float* other, const float* cosines, const float* sines, float sign,
            std::int64_t count, float* output) {
  HWY_DYNAMIC_DISPATCH(rotate_vectors)(own, other, cosines, sines, sign, count, output);
}

}  // namespace blocq::simd
#endif

#include "runtime/kernels/pointwise/interleave.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/pointwise/interleave.cpp"
#include <hwy/foreach_target.h>

#include "runtime/micro/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {

void interleave_planes(const std::uint8_t* planes, std::int64_t stride, std::int64_t count,
                       std::int64_t pixels, std::uint8_t* output) {
  std::int64_t pixel = 0;
  for (; pixel + 4 * kLanes <= pixels; pixel += 4 * kLanes) {
    const auto plane = [&](std::int64_t index)
                           HWY_ATTR { return hn::LoadU(kU8, planes + index * stride + pixel); };
    if (count == 2) {
      hn::StoreInterleaved2(plane(0), plane(1), kU8, output + 2 * pixel);
    } else if (count == 3) {
      hn::StoreInterleaved3(plane(0), plane(1), plane(2), kU8, output + 3 * pixel);
    } else {
      hn::StoreInterleaved4(plane(0), plane(1), plane(2), plane(3), kU8, output + 4 * pixel);
    }
  }
  for (; pixel < pixels; ++pixel) {
    for (std::int64_t plane = 0; plane < count; ++plane)
      output[pixel * count + plane] = planes[plane * stride + pixel];
  }
}

}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace blocq {

HWY_EXPORT(interleave_planes);

void interleave(const std::uint8_t* planes, std::int64_t stride, std::int64_t count, std::int64_t pixels,
                std::uint8_t* output) {
  HWY_DYNAMIC_DISPATCH(interleave_planes)(planes, stride, count, pixels, output);
}

}  // namespace blocq
#endif

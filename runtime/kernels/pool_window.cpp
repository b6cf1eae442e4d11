#include "runtime/kernels/pool_window.h"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/pool_window.cpp"
#include <hwy/foreach_target.h>

#include "runtime/micro/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {
namespace {

template <class T, class V, class Merge>
HWY_INLINE V over_window(const PoolWindow& window, std::int64_t channel, V result, const Merge& merge) {
  for (std::int64_t z = 0; z < window.counts[0]; ++z) {
    for (std::int64_t y = 0; y < window.counts[1]; ++y) {
      const T* row =
          static_cast<const T*>(window.first) + z * window.steps[0] + y * window.steps[1] + channel;
      for (std::int64_t x = 0; x < window.counts[2]; ++x) result = merge(result, row + x * window.steps[2]);
    }
  }
  return result;
}

template <class T, class Load>
void reduce(const PoolWindow& window, PoolParams::Kind kind, float scale, const Load& load, float* output) {
  for (std::int64_t channel = 0; channel < window.channels; channel += kLanes) {
    const std::int64_t left = window.channels - channel;
    const auto larger = [&](F32s so_far, const T* from)
                            HWY_ATTR { return hn::Max(load(from, left), so_far); };
    const auto sum = [&](F32s so_far, const T* from) HWY_ATTR { return hn::Add(so_far, load(from, left)); };
    const F32s result =
        kind == PoolParams::Kind::Max
            ? over_window<T>(window, channel, hn::Set(kF32, -std::numeric_limits<float>::infinity()), larger)
            : hn::Div(over_window<T>(window, channel, hn::Zero(kF32), sum), hn::Set(kF32, window.divisor));
    hn::StoreU(hn::Mul(result, hn::Set(kF32, scale)), kF32, output + channel);
  }
}

}  // namespace

void largest_bytes(const PoolWindow& window, const Quantization& quantization, std::uint8_t* output) {
  const U8s flip = hn::Set(kU8, sign_flip(quantization));
  for (std::int64_t channel = 0; channel < window.channels; channel += 4 * kLanes) {
    const std::int64_t left = window.channels - channel;
    const auto larger = [&](U8s so_far, const std::uint8_t* from)
                            HWY_ATTR { return hn::Max(so_far, hn::Xor(load_up_to(kU8, from, left), flip)); };
    store_up_to(hn::Xor(over_window<std::uint8_t>(window, channel, hn::Zero(kU8), larger), flip), kU8,
                output + channel, left);
  }
}

void reduce_reals(const PoolWindow& window, const PoolParams& params, float* output) {
  if (params.input)
    return reduce<std::uint8_t>(window, params.kind, params.input->scale, ByteLoader(*params.input), output);
  reduce<float>(
      window, params.kind, 1,
      [](const float* from, std::int64_t count) HWY_ATTR { return load_up_to(kF32, from, count); }, output);
}

}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace blocq {

HWY_EXPORT(largest_bytes);
HWY_EXPORT(reduce_reals);

void pool_bytes(const PoolWindow& window, const Quantization& quantization, std::uint8_t* output) {
  HWY_DYNAMIC_DISPATCH(largest_bytes)(window, quantization, output);
}

void pool_reals(const PoolWindow& window, const PoolParams& params, float* output) {
  HWY_DYNAMIC_DISPATCH(reduce_reals)(window, params, output);
}

}  // namespace blocq
#endif

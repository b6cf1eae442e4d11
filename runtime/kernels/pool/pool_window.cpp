#include "runtime/kernels/pool/pool_window.h"

#include <array>
#include <limits>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/pool/pool_window.cpp"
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
          static_cast<const T*>(window.first) + z * window.strides[0] + y * window.strides[1] + channel;
      for (std::int64_t x = 0; x < window.counts[2]; ++x) result = merge(result, row + x * window.strides[2]);
    }
  }
  return result;
}

/// Several vectors of channels at once, since each sum waits for the one before it.
template <int kVectors, class T, class Load>
HWY_FLATTEN void reduce_vectors(const PoolWindow& window, std::int64_t channel, PoolParams::Kind kind,
                                float scale, const Load& load, float* output) {
  using Vectors = std::array<F32s, kVectors>;
  const std::int64_t left = kVectors == 1 ? window.channels - channel : kLanes;
  const auto fold = [&](float start, const auto& merge) HWY_ATTR {
    Vectors results;
    HWY_UNROLL(4)
    for (F32s& result : results) result = hn::Set(kF32, start);
    return over_window<T>(window, channel, results, [&](Vectors so_far, const T* from) HWY_ATTR {
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) so_far[v] = merge(load(from + v * kLanes, left), so_far[v]);
      return so_far;
    });
  };
  // NaN must propagate. It replaces any maximum, and then stays, since no value compares greater. Bytes have
  // no NaN.
  const auto larger = [](F32s next, F32s so_far) HWY_ATTR {
    if constexpr (!std::is_same_v<T, float>) return hn::Max(next, so_far);
    return hn::IfThenElse(hn::Or(so_far < next, hn::IsNaN(next)), next, so_far);
  };
  const bool averages = kind == PoolParams::Kind::Average;
  const Vectors results = averages ? fold(0, [](F32s a, F32s b) HWY_ATTR { return a + b; })
                                   : fold(-std::numeric_limits<float>::infinity(), larger);
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) {
    const F32s result = averages ? results[v] / hn::Set(kF32, window.divisor) : results[v];
    hn::StoreU(result * hn::Set(kF32, scale), kF32, output + channel + v * kLanes);
  }
}

template <class T, class Load>
void reduce(const PoolWindow& window, PoolParams::Kind kind, float scale, const Load& load, float* output) {
  std::int64_t channel = 0;
  for (; channel + 4 * kLanes <= window.channels; channel += 4 * kLanes)
    reduce_vectors<4, T>(window, channel, kind, scale, load, output);
  for (; channel < window.channels; channel += kLanes)
    reduce_vectors<1, T>(window, channel, kind, scale, load, output);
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

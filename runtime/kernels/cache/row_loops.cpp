#include "runtime/kernels/cache/row_loops.h"

#include <algorithm>
#include <array>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/cache/row_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "runtime/kernels/attention/softmax-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {
namespace {

using own::cache::kRowKeys;
using own::cache::RowProduct;

/// AVX-512 too takes 8 lanes here, so that it adds in the same order as AVX2.
constexpr hn::CappedTag<float, 8> kEight;
constexpr int kKeysAtOnce = hn::MaxLanes(kEight);
constexpr std::int64_t kLineFloats = 16;

/// The scores of one query for kKeysAtOnce keys.
HWY_INLINE void score_keys(const float* query, const float* const (&keys)[kKeysAtOnce], std::int64_t features,
                           float* scores) {
  hn::Vec<decltype(kEight)> sums[kKeysAtOnce];
  HWY_UNROLL(8)
  for (auto& sum : sums) sum = hn::Zero(kEight);
  const auto add = [&](std::int64_t i, std::int64_t count) HWY_ATTR {
    const auto part = load_up_to(kEight, query + i, count);
    HWY_UNROLL(8)
    for (int k = 0; k < kKeysAtOnce; ++k)
      sums[k] = hn::MulAdd(part, load_up_to(kEight, keys[k] + i, count), sums[k]);
  };
  std::int64_t i = 0;
  for (; i + kKeysAtOnce <= features; i += kKeysAtOnce) add(i, kKeysAtOnce);
  if (i < features) add(i, features - i);
  HWY_UNROLL(3)
  for (int count = kKeysAtOnce / 2; count > 0; count /= 2) {
    HWY_UNROLL(4)
    for (int k = 0; k < count; ++k) {
      sums[k] = hn::ConcatEven(kEight, sums[2 * k + 1], sums[2 * k]) +
                hn::ConcatOdd(kEight, sums[2 * k + 1], sums[2 * k]);
    }
  }
  hn::Store(sums[0], kEight, scores);
}

void score(const RowProduct& product, const float* upcoming) {
  const std::int64_t features = product.features;
  const std::int64_t step = kKeysAtOnce * features;
  for (std::int64_t first = 0; first < product.keys; first += kKeysAtOnce) {
    const float* keys[kKeysAtOnce];
    HWY_UNROLL(8)
    for (int k = 0; k < kKeysAtOnce; ++k)
      keys[k] = product.cached + std::min(first + k, product.keys - 1) * features;
    for (std::int64_t row = 0; row < product.rows; ++row) {
      // K and V come from memory: since the last token, the model's weights have evicted them from the CPU's
      // caches.
      for (std::int64_t i = row * kLineFloats; upcoming && i < step; i += product.rows * kLineFloats) {
        __builtin_prefetch(keys[0] + 2 * step + i);
        __builtin_prefetch(upcoming + first * features + i, 0, 2);
      }
      score_keys(product.vectors + row * features, keys, features, product.scores + row * kRowKeys + first);
    }
  }
}

void exponentiate(float* scores, std::int64_t count, float largest) {
  const F32s factor = hn::Set(kF32, std::numbers::log2e_v<float>);
  for (std::int64_t i = 0; i < count; i += kLanes) {
    const F32s differences = load_up_to(kF32, scores + i, count - i) - hn::Set(kF32, largest);
    store_up_to(attention::term(differences, factor), kF32, scores + i, count - i);
  }
}

/// `count` is the number of features left, if they do not fill a vector.
template <int kRows, int kVectors>
HWY_INLINE void weigh_features(const RowProduct& product, std::int64_t first, std::int64_t count = kLanes) {
  const std::int64_t features = product.features;
  const auto sum_at = [&](int i) {
    return product.vectors + i / kVectors * features + first + i % kVectors * kLanes;
  };
  F32s sums[kRows * kVectors];
  HWY_UNROLL(16)
  for (int i = 0; i < kRows * kVectors; ++i) sums[i] = load_up_to(kF32, sum_at(i), count);
  for (std::int64_t key = 0; key < product.keys; ++key) {
    F32s values[kVectors];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v)
      values[v] = load_up_to(kF32, product.cached + key * features + first + v * kLanes, count);
    HWY_UNROLL(16)
    for (int i = 0; i < kRows * kVectors; ++i)
      sums[i] = hn::MulAdd(hn::Set(kF32, product.scores[i / kVectors * kRowKeys + key]), values[i % kVectors],
                           sums[i]);
  }
  HWY_UNROLL(16)
  for (int i = 0; i < kRows * kVectors; ++i) store_up_to(sums[i], kF32, sum_at(i), count);
}

template <int kRows>
void weigh_rows(const RowProduct& product) {
  constexpr int kVectors = kLanes == 16 || kRows <= 2 ? 4 : 2;
  std::int64_t first = 0;
  for (; first + kVectors * kLanes <= product.features; first += kVectors * kLanes)
    weigh_features<kRows, kVectors>(product, first);
  for (; first < product.features; first += kLanes)
    weigh_features<kRows, 1>(product, first, product.features - first);
}

void weigh(const RowProduct& product) {
  static constexpr std::array kByRows = {weigh_rows<1>, weigh_rows<2>, weigh_rows<3>, weigh_rows<4>};
  static_assert(kByRows.size() == own::cache::kMostRows);
  kByRows[product.rows - 1](product);
}

const own::cache::RowLoops* cache_row_loops() {
  static constexpr own::cache::RowLoops kLoops = {score, exponentiate, weigh};
  return &kLoops;
}

}  // namespace
}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace blocq {

HWY_EXPORT(cache_row_loops);

const own::cache::RowLoops& own::cache::row_loops() { return *HWY_DYNAMIC_DISPATCH(cache_row_loops)(); }

}  // namespace blocq
#endif

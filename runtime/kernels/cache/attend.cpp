#include "runtime/kernels/cache/attend.h"

#include <algorithm>
#include <array>
#include <numbers>

#include "base/memory.h"
#include "runtime/kernels/attention/loops.h"
#include "runtime/kernels/cache/row_loops.h"
#include "simd/activation.h"
#include "simd/elementwise.h"
#include "simd/rows.h"
#include "simd/transpose.h"

namespace blocq::own::cache {
namespace {

using enum CachedAttention::Input;
using Query = CachedCall::Query;
using Sight = CachedCall::Sight;

/// A thread's arrays. Each is aligned to a cache line, and large enough for either way.
struct Scratch {
  static std::int64_t widest(const CachedShape& shape) {
    return round_up(std::max(shape.features, shape.value_features), kPanelColumns);
  }

  Scratch(const CachedShape& shape, float* memory)
      : scores(memory),
        queries(scores + kKeysPerTile * kMostColumns),
        sums(queries + kMostColumns * widest(shape)),
        rows(sums + kMostColumns * widest(shape)) {}

  float* scores;
  float* queries;
  float* sums;
  /// Rows on their way to or from a transposition, or out of a 16-bit cache.
  float* rows;
};

static_assert(kMostRows * kRowKeys <= kKeysPerTile * kMostColumns && kKeysPerTile <= kRowKeys);

/// Fills `sights`, and returns the keys that any query sees.
Range look(const CachedCall& call, std::span<const Query> queries, Sight* sights) {
  Range all{call.shape().most_keys, 0};
  for (const Query& query : queries) {
    const Range keys = (*sights++ = call.sight_of(query)).keys;
    if (keys.size() > 0) all = {std::min(all.begin, keys.begin), std::max(all.end, keys.end)};
  }
  return all;
}

/// Tiles start at multiples of their size, so a query's sums do not depend on what the others see.
template <class Visit>
void for_each_tile(Range keys, std::int64_t size, const Visit& visit) {
  for (std::int64_t first = keys.begin / size * size; first < keys.end; first += size)
    visit(Range{first, std::min(first + size, keys.end)});
}

void scale(float* values, std::int64_t count, float factor) {
  simd::binary(simd::Binary::Mul, values, 1, &factor, 0, values, count);
}

void apply_softcap(const CachedCall& call, float* scores, std::int64_t count) {
  if (call.params().softcap == 0) return;
  simd::activate({Activation::Kind::Tanh}, scores, scores, count);
  scale(scores, count, call.params().softcap);
}

}  // namespace

std::size_t scratch_bytes(std::int64_t features) {
  return (kKeysPerTile * kMostColumns + (2 * kMostColumns + kRowKeys) * round_up(features, kPanelColumns)) *
         sizeof(float);
}

void attend_as_rows(const CachedCall& call, std::span<const Query> queries, float* memory) {
  const RowLoops& loops = row_loops();
  const CachedShape& shape = call.shape();
  const Scratch scratch(shape, memory);
  const std::int64_t rows = std::ssize(queries);
  std::array<Sight, kMostRows> sights;
  std::array<CachedCall::Softmax, kMostRows> softmaxes{};
  for (std::int64_t row = 0; row < rows; ++row) {
    call.read_query(queries[row], scratch.queries + row * shape.features);
    softmaxes[row] = call.start_softmax(queries[row]);
  }
  std::fill_n(scratch.sums, rows * shape.value_features, 0.0F);

  for_each_tile(look(call, queries, sights.data()), kRowKeys, [&](Range keys) {
    const float* key_rows = call.cached_rows(kKey, queries[0], keys, scratch.rows);
    const bool in_place = key_rows != scratch.rows;
    const float* value_rows = in_place ? call.cached_rows(kValue, queries[0], keys, scratch.rows) : nullptr;
    loops.score({key_rows, keys.size(), shape.features, scratch.queries, scratch.scores, rows}, value_rows);
    for (std::int64_t row = 0; row < rows; ++row) {
      float* scores = scratch.scores + row * kRowKeys;
      apply_softcap(call, scores, keys.size());
      call.apply_mask(sights[row], keys, scores, 1);
      auto& [largest, total] = softmaxes[row];
      float correction = std::exchange(largest, std::max(largest, simd::min_max(scores, keys.size()).max));
      loops.exponentiate(&correction, 1, largest);
      loops.exponentiate(scores, keys.size(), largest);
      total = total * correction + simd::sum(scores, keys.size());
      scale(scratch.sums + row * shape.value_features, shape.value_features, correction);
    }
    if (!in_place) value_rows = call.cached_rows(kValue, queries[0], keys, scratch.rows);
    loops.weigh({value_rows, keys.size(), shape.value_features, scratch.sums, scratch.scores, rows});
  });
  for (std::int64_t row = 0; row < rows; ++row)
    call.write_result(queries[row], scratch.sums + row * shape.value_features, softmaxes[row].total);
}

void attend_as_columns(const CachedCall& call, std::span<const Query> queries, float* memory) {
  const attention::Loops& loops = attention::vector_loops();
  const CachedShape& shape = call.shape();
  const Scratch scratch(shape, memory);
  const std::int64_t count = std::ssize(queries);
  const std::int64_t width = round_up(count, kPanelColumns);
  std::array<Sight, kMostColumns> sights;
  alignas(kCacheLine) std::array<float, kMostColumns> largest{};
  alignas(kCacheLine) std::array<float, kMostColumns> totals{};
  alignas(kCacheLine) std::array<float, kMostColumns> corrections{};
  for (std::int64_t i = 0; i < count; ++i) {
    call.read_query(queries[i], scratch.rows + i * shape.features);
    const CachedCall::Softmax start = call.start_softmax(queries[i]);
    largest[i] = start.largest;
    totals[i] = start.total;
  }
  std::fill(scratch.rows + count * shape.features, scratch.rows + width * shape.features, 0.0F);
  simd::transpose(sizeof(float), width, shape.features, scratch.rows, shape.features, scratch.queries, width);
  const attention::Columns sums{scratch.sums, shape.value_features, width};
  std::fill_n(sums.values, sums.rows * width, 0.0F);

  for_each_tile(look(call, queries, sights.data()), kKeysPerTile, [&](Range keys) {
    const attention::Columns scores{scratch.scores, keys.size(), width};
    loops.multiply({.left = call.cached_rows(kKey, queries[0], keys, scratch.rows),
                    .row_stride = shape.features,
                    .depth_stride = 1,
                    .right = {scratch.queries, shape.features, width},
                    .result = scores});
    apply_softcap(call, scores.values, keys.size() * width);
    for (std::int64_t i = 0; i < count; ++i) call.apply_mask(sights[i], keys, scores.values + i, width);
    loops.exponentiate(scores,
                       {std::numbers::log2e_v<float>, largest.data(), totals.data(), corrections.data()});
    loops.multiply({.left = call.cached_rows(kValue, queries[0], keys, scratch.rows),
                    .row_stride = 1,
                    .depth_stride = shape.value_features,
                    .right = scores,
                    .result = sums,
                    .old_factors = corrections.data()});
  });
  simd::transpose(sizeof(float), sums.rows, count, sums.values, width, scratch.rows, sums.rows);
  for (std::int64_t i = 0; i < count; ++i)
    call.write_result(queries[i], scratch.rows + i * sums.rows, totals[i]);
}

}  // namespace blocq::own::cache

#include "ops/attention/cached_shape.h"

#include <algorithm>

#include "base/dtype.h"
#include "base/text.h"
#include "ops/support/checks.h"

namespace blocq {
namespace {

using enum CachedAttention::Input;
using Strides = CachedShape::Strides;
/// Batch, heads, rows and columns.
using Sizes = std::array<std::int64_t, 4>;

Sizes sizes_of(const Shape& shape, bool tokens_first = false) {
  Sizes sizes = {1, 1, 1, 1};
  std::ranges::copy_backward(shape, sizes.end());
  if (tokens_first) std::swap(sizes[1], sizes[2]);
  return sizes;
}

Strides strides_of(const Sizes& sizes, bool tokens_first = false) {
  const auto [batch, heads, rows, columns] = sizes;
  const auto unless_lone = [](std::int64_t size, std::int64_t stride) { return size == 1 ? 0 : stride; };
  return {unless_lone(batch, heads * rows * columns),
          unless_lone(heads, tokens_first ? columns : rows * columns),
          unless_lone(rows, tokens_first ? heads * columns : columns), unless_lone(columns, 1)};
}

std::int64_t broadcast(std::int64_t a, std::int64_t b, std::string_view what) {
  if (a != b && a != 1 && b != 1)
    fail("its inputs have ", a, " and ", b, ' ', what, ", which do not broadcast");
  return a == 1 ? b : a;
}

[[noreturn]] void fail_to_fit(Inputs inputs) {
  fail("Q ", inputs[kQuery].shape(), ", K ", inputs[kKey].shape(), " and V ", inputs[kValue].shape(),
       " do not fit together");
}

}  // namespace

CachedShape::CachedShape(const CachedAttentionParams& params, Inputs inputs) {
  params.heads > 0 ? read_joined_heads(params, inputs) : read_four_axes(params, inputs);
  read_lengths(inputs);
  mask_keys = most_keys;
  if (inputs.has(kMask)) read_mask(params, inputs[kMask]);
  if (cache_heads == 0 || heads % cache_heads != 0)
    fail("Q's ", heads, " heads are no multiple of the ", cache_heads, " of K and V");
  element_count({batches, heads, queries, value_features});
  result =
      strides_of({batches, heads, queries, value_features}, params.heads > 0 || params.tokens_first.back());
  if (inputs.has(kCosines)) check_rotation(inputs);
  if (inputs.has(kSinks) && inputs[kSinks].size() != heads)
    fail("head_sink has shape ", inputs[kSinks].shape(), ", but there are ", heads, " heads");
  if (inputs.has(kFactor)) require_one_element(inputs[kFactor], "the factor of the scores");
}

void CachedShape::read_joined_heads(const CachedAttentionParams& params, Inputs inputs) {
  require_rank(inputs[kQuery], 3, "Q");
  const Shape& query = inputs[kQuery].shape();
  heads = params.heads;
  cache_heads = params.cache_heads;
  const std::int64_t all_heads = inputs.has(kKey) ? heads : heads + 2 * cache_heads;
  if (query[2] % all_heads != 0) fail("Q ", query, " cannot be cut into ", all_heads, " heads");
  batches = cache_batches = query[0];
  queries = new_keys = query[1];
  features = value_features = query[2] / all_heads;
  operands.fill(strides_of({batches, all_heads, queries, features}, true));
  if (!inputs.has(kKey)) {
    offsets = {0, heads * features, (heads + cache_heads) * features};
    return;
  }
  const Shape& key = inputs[kKey].shape();
  if (key.size() != 3 || key[0] != batches || key[1] != queries || key[2] != cache_heads * features ||
      inputs[kValue].shape() != key) {
    fail_to_fit(inputs);
  }
  operands[kKey] = operands[kValue] = strides_of({batches, cache_heads, queries, features}, true);
}

void CachedShape::read_four_axes(const CachedAttentionParams& params, Inputs inputs) {
  std::array<Sizes, 3> sizes{};
  for (const std::size_t i : {kQuery, kKey, kValue}) {
    require_rank(inputs[i], 4, i == kQuery ? "Q" : i == kKey ? "K" : "V");
    sizes[i] = sizes_of(inputs[i].shape(), params.tokens_first[i]);
    operands[i] = strides_of(sizes[i], params.tokens_first[i]);
  }
  const auto& [query, key, value] = sizes;
  if (query[3] != key[3] || !std::equal(key.begin(), key.end() - 1, value.begin())) fail_to_fit(inputs);
  cache_batches = key[0];
  cache_heads = key[1];
  new_keys = key[2];
  features = key[3];
  value_features = value[3];
  batches = broadcast(query[0], cache_batches, "sequences");
  heads = params.repeats == 0 ? query[1]
                              : broadcast(query[1], checked_multiply(cache_heads, params.repeats), "heads");
  queries = query[2];
}

void CachedShape::read_lengths(Inputs inputs) {
  for (const std::size_t i : {kPastKey, kPastValue}) {
    if (!inputs.has(i)) continue;
    require_rank(inputs[i], 4, "the past");
    const Sizes past = sizes_of(inputs[i].shape());
    if (i == kPastKey) past_length = past[2];
    const Sizes expected = {cache_batches, cache_heads, past_length,
                            i == kPastKey ? features : value_features};
    // An empty past may have any other sizes: some models do not declare them, so a state cannot know them
    // before its first call.
    if (past != expected && (past[2] != 0 || past_length != 0))
      fail("the past has shape ", inputs[i].shape(), ", but the other inputs call for ",
           Shape(expected.begin(), expected.end()));
  }
  present_length = most_keys = past_length + new_keys;
  if (!inputs.has(kTotalLength)) return;
  require_one_element(inputs[kTotalLength], "total_sequence_length");
  if (inputs[kLastPositions].size() != cache_batches)
    fail("seqlens_k has shape ", inputs[kLastPositions].shape(), ", but the batch is ", cache_batches);
  if (inputs[kTotalLength].data()) {
    most_keys = integer_at(inputs[kTotalLength]);
  } else if (inputs.has(kMask) && inputs[kMask].rank() > 0) {
    // Until the total is known, the past may have room to spare, and the mask is the better guess.
    most_keys = std::clamp(inputs[kMask].shape().back(), new_keys, most_keys);
  }
  if (most_keys < new_keys)
    fail("total_sequence_length is ", most_keys, ", but there are ", new_keys, " new tokens");
  present_length = std::max(past_length, most_keys);
}

void CachedShape::read_mask(const CachedAttentionParams& params, const Tensor& given) {
  if (given.rank() > 4) fail("the mask ", given.shape(), " has more than 4 axes");
  const Sizes sizes = sizes_of(given.shape());
  mask = strides_of(sizes);
  const Sizes before = {batches, heads, queries};
  batches = broadcast(batches, sizes[0], "sequences");
  heads = broadcast(heads, sizes[1], "heads");
  queries = broadcast(queries, sizes[2], "queries");
  const bool is_short = sizes[3] < most_keys && params.short_masks && given.rank() > 0;
  if (is_short) mask_keys = sizes[3];
  const bool fits =
      sizes[3] == most_keys || sizes[3] == 1 || is_short || (sizes[3] > most_keys && params.long_masks);
  if (!fits || (params.heads > 0 && before != Sizes{batches, heads, queries}))
    fail("the mask ", given.shape(), " does not fit scores of shape ",
         Shape{before[0], before[1], before[2], most_keys});
}

void CachedShape::check_rotation(Inputs inputs) const {
  const Shape& table = inputs[kCosines].shape();
  if (table.size() != 2 || 2 * table[1] > features || inputs[kSines].shape() != table)
    fail("cos_cache ", table, " and sin_cache ", inputs[kSines].shape(), " do not fit heads of ", features);
  if (queries != new_keys || batches != cache_batches) fail_to_fit(inputs);
  const Shape& positions = inputs[kPositions].shape();
  if (inputs.has(kPositions) && (positions.size() != 2 || positions[0] != batches || positions[1] < queries))
    fail("position_ids ", positions, " does not fit a batch of ", batches, " with ", queries, " tokens");
}

}  // namespace blocq

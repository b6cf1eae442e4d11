#include "ops/attention/cached_call.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/text.h"
#include "ops/support/cast.h"
#include "simd/elementwise.h"

namespace blocq {

using enum CachedAttention::Input;

CachedCall::CachedCall(const CachedAttentionParams& params, Inputs shapes, const void* const* inputs,
                       void* const* outputs, CacheKeeper* keeper)
    : params_(params),
      shape_(params, shapes),
      inputs_(inputs),
      input_count_(shapes.size()),
      result_(static_cast<float*>(outputs[CachedAttention::kResult])),
      cache_type_(shapes.has(kPastKey) ? shapes[kPastKey].type() : DType::Float32),
      mask_adds_(shapes[kMask].type() == DType::Float32) {
  const auto rows_in = [&](const void* cache, std::int64_t length) {
    return std::max(keeper ? keeper->capacity_of(cache) : 0, length);
  };
  for (std::size_t i = 0; i < caches_.size(); ++i) {
    Cache& cache = caches_[i] = {input<std::byte>(kPastKey + i),
                                 static_cast<std::byte*>(outputs[CachedAttention::kPresentKey + i]),
                                 i == 0 ? shape_.features : shape_.value_features};
    cache.row = cache.features * static_cast<std::int64_t>(element_size(cache_type_));
    cache.past_head = rows_in(cache.past, shape_.past_length) * cache.row;
    cache.present_head = rows_in(cache.present, shape_.present_length) * cache.row;
  }

  scale_ = params.scale != 0 ? params.scale : 1 / std::sqrt(static_cast<float>(shape_.features));
  if (const auto* factor = input<float>(kFactor)) scale_ *= *factor;
  if (params.softcap != 0) scale_ /= params.softcap;
  if (shapes.has(kCosines)) {
    rotation_ = {params.interleaved ? Rotation::Pairs::Neighbours : Rotation::Pairs::Halves,
                 shapes[kCosines].shape()[1], shape_.features};
    if (shapes.has(kPositions)) positions_stride_ = shapes[kPositions].shape()[1];
  }
  for (std::int64_t batch = 0; batch < shape_.cache_batches; ++batch) {
    check_sequence(batch, rotation_.count > 0 ? shapes[kCosines].shape()[0] : 0);
    if (keeper) remember_overwritten(batch, *keeper);
  }
}

CachedCall::Sequence CachedCall::sequence_of(std::int64_t batch) const {
  const auto* last_positions = input<std::int32_t>(kLastPositions);
  if (!last_positions) return {shape_.past_length, shape_.present_length};
  const std::int64_t length = std::int64_t{last_positions[shape_.cache_batches == 1 ? 0 : batch]} + 1;
  return {is_first_prompt() ? 0 : length - shape_.new_keys, length};
}

std::int64_t CachedCall::position_of(std::int64_t batch, std::int64_t token) const {
  const auto* given = input<std::int64_t>(kPositions);
  if (!given) return sequence_of(batch).start + token;
  // As in ONNX Runtime, a first prompt counts on from the first position alone.
  return is_first_prompt() ? given[0] + token : given[batch * positions_stride_ + token];
}

void CachedCall::check_sequence(std::int64_t batch, std::int64_t positions) const {
  const auto [start, length] = sequence_of(batch);
  if (length < 0 || length > shape_.most_keys || start < 0 || start > shape_.past_length) {
    fail("sequence ", batch, " is to have ", length, " tokens, but the past has ", shape_.past_length, ", ",
         shape_.new_keys, " are new, and the total length is ", shape_.most_keys,
         "; an attention mask must cover the past and the new tokens");
  }
  for (std::int64_t token = 0; rotation_.count > 0 && token < shape_.new_keys; ++token) {
    const std::int64_t position = position_of(batch, token);
    if (position < 0 || position >= positions)
      fail("position ", position, " is out of range: cos_cache has ", positions, " positions");
  }
}

void CachedCall::remember_overwritten(std::int64_t batch, CacheKeeper& keeper) const {
  const std::int64_t start = sequence_of(batch).start;
  const std::int64_t rows = std::min(shape_.past_length - start, shape_.new_keys);
  for (const Cache& cache : caches_) {
    for (std::int64_t head = 0; rows > 0 && cache.past == cache.present && head < shape_.cache_heads;
         ++head) {
      keeper.remember(
          cache.present + (batch * shape_.cache_heads + head) * cache.present_head + start * cache.row,
          rows * cache.row);
    }
  }
}

const float* CachedCall::new_row(std::size_t operand, const Query& at, float* spare) const {
  const float* all =
      input<float>(input<float>(operand) ? operand : std::size_t{kQuery}) + shape_.offsets[operand];
  const CachedShape::Strides& strides = shape_.operands[operand];
  const float* row = all + at.batch * strides.batch + at.head * strides.head + at.token * strides.row;
  if (rotation_.count == 0 || operand == kValue) return row;
  const std::int64_t angles = position_of(at.batch, at.token) * rotation_.count;
  rotation_.apply(row, input<float>(kCosines) + angles, input<float>(kSines) + angles, spare);
  return spare;
}

std::int64_t CachedCall::elements_to_append() const {
  return (caches_[0].past == caches_[0].present ? shape_.new_keys : shape_.present_length) * shape_.features;
}

void CachedCall::append(std::int64_t index, float* spare) const {
  const Cache& cache = caches_.at(index % 2);
  const std::int64_t head = index / 2;
  if (shape_.present_length * cache.row == 0) return;
  Query at{head / shape_.cache_heads, head % shape_.cache_heads};
  const std::int64_t start = sequence_of(at.batch).start;
  std::byte* rows = cache.present + head * cache.present_head;
  const bool in_place = cache.past == cache.present;
  if (!in_place && start > 0) std::memcpy(rows, cache.past + head * cache.past_head, start * cache.row);
  for (; at.token < shape_.new_keys; ++at.token) {
    convert(DType::Float32, new_row(kKey + index % 2, at, spare), cache_type_,
            rows + (start + at.token) * cache.row, cache.features);
  }
  const std::int64_t set = std::max(start + shape_.new_keys, in_place ? shape_.past_length : 0);
  std::memset(rows + set * cache.row, 0, (shape_.present_length - set) * cache.row);
}

void CachedCall::read_query(const Query& query, float* row) const {
  const float* from = new_row(kQuery, query, row);
  simd::binary(simd::Binary::Mul, from, 1, &scale_, 0, row, shape_.features);
}

CachedCall::Sight CachedCall::sight_of(const Query& query) const {
  const auto [start, length] = sequence_of(query.batch);
  const std::int64_t own_end = params_.causal ? start + query.token + 1 : length;
  Range keys{0, std::min({own_end, length, shape_.mask_keys})};
  if (params_.window >= 0) keys.begin = std::clamp<std::int64_t>(own_end - params_.window, 0, keys.end);
  if (!input<void>(kMask) || keys.size() == 0) return {keys};
  const std::int64_t offset = shape_.mask.at(query.batch, query.head, query.token);
  if (mask_adds_) return {keys, input<float>(kMask) + offset};

  const std::uint8_t* seen = input<std::uint8_t>(kMask) + offset;
  if (shape_.mask.column == 0) return {*seen != 0 ? keys : Range()};
  while (keys.size() > 0 && seen[keys.begin] == 0) ++keys.begin;
  while (keys.size() > 0 && seen[keys.end - 1] == 0) --keys.end;
  return {keys, std::memchr(seen + keys.begin, 0, keys.size()) ? seen : nullptr};
}

const float* CachedCall::cached_rows(std::size_t operand, const Query& query, Range keys,
                                     float* spare) const {
  const Cache& cache = caches_.at(operand - kKey);
  const std::int64_t head =
      (shape_.cache_batches == 1 ? 0 : query.batch) * shape_.cache_heads + query.head / shape_.group();
  const std::byte* rows = cache.present + head * cache.present_head + keys.begin * cache.row;
  if (cache_type_ == DType::Float32) return reinterpret_cast<const float*>(rows);
  convert(cache_type_, rows, DType::Float32, spare, keys.size() * cache.features);
  return spare;
}

void CachedCall::apply_mask(const Sight& sight, Range keys, float* scores, std::int64_t stride) const {
  constexpr float kHidden = -std::numeric_limits<float>::infinity();
  const auto score = [&](std::int64_t key) -> float& { return scores[(key - keys.begin) * stride]; };
  const std::int64_t begin = std::clamp(sight.keys.begin, keys.begin, keys.end);
  const std::int64_t end = std::clamp(sight.keys.end, begin, keys.end);
  for (std::int64_t key = keys.begin; key < begin; ++key) score(key) = kHidden;
  for (std::int64_t key = end; key < keys.end; ++key) score(key) = kHidden;
  for (std::int64_t key = begin; sight.mask && key < end; ++key) {
    if (mask_adds_) {
      score(key) += static_cast<const float*>(sight.mask)[key * shape_.mask.column];
    } else if (static_cast<const std::uint8_t*>(sight.mask)[key] == 0) {
      score(key) = kHidden;
    }
  }
}

CachedCall::Softmax CachedCall::start_softmax(const Query& query) const {
  if (const auto* sinks = input<float>(kSinks)) return {sinks[query.head], 1};
  // Not minus infinity, which would make NaN of keys that are all hidden.
  return params_.smooth ? Softmax{0, 1} : Softmax{std::numeric_limits<float>::lowest(), 0};
}

void CachedCall::write_result(const Query& query, const float* sums, float total) const {
  float* row = result_ + shape_.result.at(query.batch, query.head, query.token);
  if (!(total > 0) && (params_.zeroes_nan || shape_.most_keys == 0)) {
    std::fill_n(row, shape_.value_features, 0.0F);
  } else {
    const float factor = 1 / total;
    simd::binary(simd::Binary::Mul, sums, 1, &factor, 0, row, shape_.value_features);
  }
}

}  // namespace blocq

#pragma once

#include "ops/attention/cached.h"
#include "ops/attention/shape.h"

namespace blocq {

/// The sizes of one call of CachedAttention, and where its elements lie.
struct CachedShape {
  using Strides = AttentionShape::Strides;

  /// Checks that the inputs fit together. The only element it reads is the total length. If that is a
  /// placeholder, the new tokens are taken to follow the past.
  CachedShape(const CachedAttentionParams& params, Inputs inputs);

  std::int64_t group() const { return heads / cache_heads; }

  /// Of the result.
  std::int64_t batches = 1;
  std::int64_t heads = 1;
  std::int64_t queries = 0;
  /// Of Q and K, and of V.
  std::int64_t features = 0;
  std::int64_t value_features = 0;

  std::int64_t cache_batches = 1;
  std::int64_t cache_heads = 1;
  std::int64_t new_keys = 0;
  std::int64_t past_length = 0;
  std::int64_t present_length = 0;
  /// The total length: an upper bound on the keys of any sequence.
  std::int64_t most_keys = 0;
  /// The mask hides the keys from this one on.
  std::int64_t mask_keys = 0;

  /// The strides of Q, K and V, whose features are adjacent. If Q's input holds all three, `offsets` says
  /// where each starts in it.
  std::array<Strides, 3> operands;
  std::array<std::int64_t, 3> offsets{};
  Strides mask;
  Strides result;

 private:
  void read_joined_heads(const CachedAttentionParams& params, Inputs inputs);
  void read_four_axes(const CachedAttentionParams& params, Inputs inputs);
  void read_lengths(Inputs inputs);
  void read_mask(const CachedAttentionParams& params, const Tensor& given);
  void check_rotation(Inputs inputs) const;
};

}  // namespace blocq

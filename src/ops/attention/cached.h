#pragma once

#include <array>
#include <cstdint>

#include "ir/op.h"

// Attention in a decoder: new keys and values join a cache, and the queries attend to all of it.
// clang-format off
//   present = past, then the new rows
//   scores  = mask(cap(scale * Q K^T))        cap(x) = softcap * tanh(x / softcap)
//   result  = softmax(scores) V
// clang-format on
// Caches are [batch, heads, length, features], and may have another type than the other floats. Each of their
// heads serves a group of neighbouring heads of Q.
namespace blocq {

struct CachedAttentionParams {
  /// If not 0, this is ONNX Runtime's GroupQueryAttention: Q, K, V and the result are [batch, tokens, heads x
  /// features], and without K and V, Q holds all three side by side. Otherwise they have 4 axes.
  std::int64_t heads = 0;
  std::int64_t cache_heads = 0;
  /// With 4 axes: whether each of Q, K, V and the result has its tokens before its heads.
  std::array<bool, 4> tokens_first{};
  /// With 4 axes: how many times the model repeats each of the cache's heads, which then broadcast with Q's.
  /// 0 for as many as Q needs.
  std::int64_t repeats = 0;

  /// 0 for 1 / sqrt(features). The input kFactor multiplies it.
  float scale = 0;
  /// 0 for none.
  float softcap = 0;
  /// Whether a query sees only the keys up to its own.
  bool causal = false;
  /// If not negative, a sliding window: a query sees only this many of the latest keys, its own included.
  std::int64_t window = -1;
  /// Whether the mask may be longer than the keys, and whether shorter. The keys past a short mask are
  /// hidden.
  bool long_masks = false;
  bool short_masks = false;
  /// Whether a query that sees no key gives zeros, and not NaN.
  bool zeroes_nan = false;
  /// Whether each softmax's total includes an extra score of 0. With kSinks it includes the head's sink
  /// instead.
  bool smooth = false;
  /// Whether the rotary embedding pairs neighbouring features. Q and the new keys are rotated if kCosines is
  /// given.
  bool interleaved = false;
};

class CachedAttention final : public Op {
 public:
  /// Up to kSinks, in the order of GroupQueryAttention. All but the first may be left out.
  enum Input : std::uint8_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    /// int32 [batch]: each sequence's length with the new tokens, less one (`seqlens_k`). If given, the new
    /// tokens are written at the end of their sequence instead of the end of the past; or at its start, if
    /// their number is the total length.
    kLastPositions,
    /// int32, one element, given with kLastPositions: the length of the present caches, unless the past is
    /// longer.
    kTotalLength,
    /// The rotary embedding's tables, [positions, pairs].
    kCosines,
    kSines,
    /// int64 [batch, tokens]: each token's row in the rotary tables. By default, its position in the cache.
    kPositions,
    /// Floats to add, or bool that is true for the keys to see. It broadcasts to [batch, heads, tokens,
    /// keys].
    kMask,
    /// [heads].
    kSinks,
    /// One element.
    kFactor,
    kInputCount,
  };
  enum Output : std::uint8_t { kResult, kPresentKey, kPresentValue, kOutputCount };
  static constexpr bool is_cache(std::size_t input) { return input == kPastKey || input == kPastValue; }
  /// The axis along which a cache grows.
  static constexpr std::size_t kLengthAxis = 2;

  explicit CachedAttention(const CachedAttentionParams& params);
  const CachedAttentionParams& params() const { return params_; }

  std::vector<DType> result_types(InputTypes inputs) const override;
  std::vector<Shape> result_shapes(Inputs inputs) const override;
  bool shapes_depend_on(std::size_t input) const override { return input == kTotalLength; }
  bool is_contraction() const override { return true; }
  std::int64_t macs(Inputs inputs) const override;
  ShapeFacts result_facts(const InputFacts& inputs, std::size_t output) const override;
  void run(Inputs inputs, Outputs outputs) const override;

 private:
  CachedAttentionParams params_;
};

}  // namespace blocq

#pragma once

#include <optional>

#include "import/emitter.h"
#include "ir/registry.h"

namespace blocq {

/// What the attention operators of ONNX and ONNX Runtime have in common. Q, K, V and the past are [batch,
/// heads, tokens, features]. All but the past are float32.
struct Attending {
  ValueId query = kNoValue;
  ValueId key = kNoValue;
  ValueId value = kNoValue;
  /// Of the scores.
  ValueId factor = kNoValue;
  /// Floats to add, or true for the keys to see.
  ValueId mask = kNoValue;
  ValueId past_key = kNoValue;
  ValueId past_value = kNoValue;
  bool causal = false;
  /// Without a past: how many keys precede the first query's own.
  ValueId causal_offset = kNoValue;
  /// Whether a mask may have fewer keys than K. It then hides the rest.
  bool short_masks = false;
  float softcap = 0;
};

/// Returns the result with its heads first, and the present K and V.
ValueIds attend(Emitter& emit, const Attending& parts);

/// Between [batch, tokens, heads x features] and [batch, heads, tokens, features].
ValueId split_heads(Emitter& emit, ValueId value, std::int64_t heads);
ValueId join_heads(Emitter& emit, ValueId value);
/// 1 / sqrt(features), for a Q whose last axis holds the features of so many heads.
ValueId usual_factor(Emitter& emit, ValueId query, std::int64_t heads);

/// Emits ONNX's Attention as a FusedAttention, and returns its outputs. The standard's own function would
/// build a mask as large as one head's scores. Empty, with nothing emitted, for the forms that need that
/// function. The node must fit the operator's schema.
std::optional<ValueIds> expand_attention(Emitter& emit, const OpSpec& spec, ValueIds inputs);

}  // namespace blocq

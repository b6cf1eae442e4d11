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
  /// Multiplies the scores.
  ValueId factor = kNoValue;
  /// Floats that are added to the scores, or booleans that are true for the visible keys.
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

/// Returns the result as [batch, heads, tokens, features], and the present K and V.
ValueIds attend(Emitter& emit, const Attending& parts);

/// Between [batch, tokens, heads x features] and [batch, heads, tokens, features].
ValueId split_heads(Emitter& emit, ValueId value, std::int64_t heads);
ValueId join_heads(Emitter& emit, ValueId value);
/// The default scale, 1 / sqrt(features per head), for a Q whose last axis holds `heads` heads.
ValueId usual_factor(Emitter& emit, ValueId query, std::int64_t heads);

/// Emits ONNX's Attention as a fused op, since its function body would build a mask as large as one head's
/// scores. Returns the outputs, or emits and returns nothing if there is no fused form. The node must fit the
/// operator's schema.
std::optional<ValueIds> expand_attention(Emitter& emit, const OpSpec& spec, ValueIds inputs);

}  // namespace blocq

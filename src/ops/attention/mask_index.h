#pragma once

#include "ir/op.h"

namespace blocq {

/// Turns the int32 `mask_index` of ONNX Runtime's Attention into floats to add to the scores: 0, or `hidden`.
/// Its rank tells its meaning:
///
/// - [batch]: each sequence's length; or [2 x batch]: their ends, and then their starts.
/// - [3 x batch + 2]: their lengths, and then offsets that only other devices need.
/// - [batch, keys] or [batch, queries, keys]: positive for the keys to see. [batch, 1] hides nothing.
///
/// Only a vector needs the other inputs, for their shapes: K, [batch, keys, features] or [batch, heads, keys,
/// features], and optionally a past whose keys come before those.
OpPtr make_mask_from_index(float hidden);
bool is_mask_from_index(const Op& op);

}  // namespace blocq

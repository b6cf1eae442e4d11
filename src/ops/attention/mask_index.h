#pragma once

#include "ir/op.h"

namespace blocq {

/// Turns the int32 `mask_index` of ONNX Runtime's Attention into floats to add to the scores: 0, or `hidden`.
/// Its rank tells its meaning:
///
/// - [batch]: each sequence's length; or [2 x batch]: their ends, and then their starts.
/// - [batch, keys] or [batch, queries, keys]: positive for the keys to see.
///
/// The second input is K, [batch, heads, keys, features], of which only the shape counts.
OpPtr make_mask_from_index(float hidden);

}  // namespace blocq

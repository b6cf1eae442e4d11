#pragma once

#include <optional>

#include "import/emitter.h"
#include "ir/registry.h"

namespace blocq {

/// Emits ONNX's Attention as a FusedAttention, and returns its outputs. The standard's own function would
/// build a mask as large as one head's scores. Empty, with nothing emitted, for the forms that need that
/// function. The node must fit the operator's schema.
std::optional<ValueIds> expand_attention(Emitter& emit, const OpSpec& spec, ValueIds inputs);

/// What follows the projection in ONNX Runtime's QAttention. `joined` has Q, K and V side by side, and `past`
/// K and V stacked. The last two may be left out.
ValueIds expand_joined_attention(Emitter& emit, OpReader& reader, ValueId joined, ValueId mask_index,
                                 ValueId past);

/// ONNX Runtime's operator, as a CachedAttention.
ValueIds expand_group_query_attention(Emitter& emit, OpReader& reader, ValueIds inputs);

}  // namespace blocq

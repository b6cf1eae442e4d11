#pragma once

#include <optional>

#include "import/emitter.h"

namespace blocq {

/// Emits ONNX's Attention as a FusedAttention, and returns its outputs. The standard's own function would
/// build a mask as large as one head's scores. Empty, with nothing emitted, for the forms that need that
/// function. The node must fit the operator's schema.
std::optional<ValueIds> expand_attention(Emitter& emit, const OpSpec& spec, ValueIds inputs);

}  // namespace blocq

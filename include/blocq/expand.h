#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "blocq/tensor.h"

// For hosts that lack ONNX Runtime's operators, and want Blocq's definitions of them.
namespace blocq {

/// Whether Blocq defines the operator in terms of others.
BLOCQ_API bool is_composition(std::string_view domain, std::string_view type);

/// The graph of a model without subgraphs, as a serialized GraphProto in which such operators are replaced by
/// their definitions. Each node has the metadata "opset", and each value is named by a number: inputs and
/// outputs are known by their positions. Attention is in Blocq's own domain, as is any step that depends on a
/// rank which the model's inputs do not tell.
BLOCQ_API std::string expand(std::span<const std::byte> onnx);

}  // namespace blocq

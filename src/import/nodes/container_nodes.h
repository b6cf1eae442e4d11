#pragma once

#include <span>
#include <string_view>

#include "import/emitter.h"
#include "import/graph/scope.h"

// The import of operators that make or read sequences and optional values.
namespace blocq {

/// In alphabetical order. SequenceMap is not among them: it has a body, and is imported as a Loop.
std::span<const std::string_view> container_operators();

/// Checks the inputs, emits the node, and records in `scope` whether its one output is a container. `type` is
/// Optional's attribute of that name, or null; it is not in `spec`.
ValueId read_container_node(Scope& scope, Emitter& emit, OpSpec spec, const ValueIds& inputs,
                            const onnx::TypeProto* type);

/// Emits a Loop that applies `body` to each item. `inputs` are SequenceMap's own and then the captured ones,
/// and the body takes a tensor for each.
ValueIds emit_sequence_map(Scope& scope, Emitter& emit, Graph body, const ValueIds& inputs,
                           std::size_t own_inputs);

}  // namespace blocq

#pragma once

#include "import/nodes/node_reader.h"

// Imports nodes that hold subgraphs. The outer values that a subgraph uses become extra inputs of its node.
namespace blocq {

/// If, Loop or Scan. `spec` has the attributes that are not graphs.
ValueIds read_control_flow(ModelContext& context, Scope& scope, Emitter& emit, const onnx::NodeProto& node,
                           OpSpec spec, ValueIds inputs);
ValueIds read_sequence_map(ModelContext& context, Scope& scope, Emitter& emit, const onnx::NodeProto& node,
                           ValueIds inputs);

}  // namespace blocq

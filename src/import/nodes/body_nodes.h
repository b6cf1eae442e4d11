#pragma once

#include "import/nodes/node_reader.h"

// The import of nodes that hold subgraphs. What those use of the graphs around them becomes further inputs.
namespace blocq {

/// If, Loop or Scan. `spec` has the attributes that are not graphs.
ValueIds read_control_flow(ModelContext& context, Scope& scope, Emitter& emit, const onnx::NodeProto& node,
                           OpSpec spec, ValueIds inputs);
ValueIds read_sequence_map(ModelContext& context, Scope& scope, Emitter& emit, const onnx::NodeProto& node,
                           ValueIds inputs);

}  // namespace blocq

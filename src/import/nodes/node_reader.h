#pragma once

#include "import/emitter.h"
#include "import/file/tensor_reader.h"
#include "import/graph/node_order.h"
#include "import/graph/scope.h"
#include "import/nodes/routes.h"
#include "ir/registry.h"

namespace blocq {

/// What all graphs of one model share while it is imported.
struct ModelContext {
  TensorReader tensors;
  LocalFunctions functions;
  std::int64_t expanded_nodes = 0;
  /// Nodes without attributes share one Op for each definition, opset and number of outputs.
  std::map<std::tuple<const OpDefinition*, int, std::size_t>, OpPtr> plain_ops;
};

/// Adds to the count, and throws past a limit that keeps a small file from expanding into a huge graph.
void count_expanded_nodes(ModelContext& context, std::int64_t count);

/// Emits what the node becomes, and binds its outputs in `scope`. Returns the first that has a name.
ValueId read_node(ModelContext& context, Scope& scope, Emitter& emit, const onnx::NodeProto& node);

}  // namespace blocq

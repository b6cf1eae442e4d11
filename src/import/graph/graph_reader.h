#pragma once

#include <span>
#include <string_view>

#include "import/import.h"
#include "import/nodes/node_reader.h"

namespace blocq {

Graph read_main_graph(ModelContext& context, Scope& scope, const onnx::GraphProto& proto,
                      const ImportOptions& options);

/// What a node hands to an input of its subgraph, which need not declare a type.
struct Argument {
  DType type;
  Container container;
};

/// A value of an outer graph that a node's subgraphs use.
struct Capture {
  std::string_view name;
  /// Null for an input that a call of a function left out.
  const Value* value;
  Container container;
};

/// The result's inputs are the subgraph's own, followed by the captures that are not constants. Afterwards
/// `scope` tells which of its values are containers.
Graph read_subgraph(ModelContext& context, Scope& scope, const onnx::GraphProto& proto,
                    std::span<const Argument> arguments, std::span<const Capture> captures);

}  // namespace blocq

#pragma once

#include <span>
#include <string_view>

#include "import/node_reader.h"

namespace blocq {

Graph read_main_graph(ModelContext& context, Scope& scope, const onnx::GraphProto& proto,
                      bool keep_unsupported);

/// A value of an outer graph that a node's subgraphs use.
struct Capture {
  std::string_view name;
  /// Null for an input that a call of a function left out.
  const Value* value;
};

/// The graph's inputs are its own, of `input_types`, and then the captures that are not constants.
Graph read_subgraph(ModelContext& context, Scope& scope, const onnx::GraphProto& proto,
                    InputTypes input_types, std::span<const Capture> captures);

}  // namespace blocq

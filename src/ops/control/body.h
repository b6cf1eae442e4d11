#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ir/registry.h"
#include "ops/control/control_flow.h"

namespace blocq {

/// A subgraph attribute of If, Loop or Scan. The values that it captures are the last inputs of both it and
/// the node.
class Body {
 public:
  Body(OpReader& reader, std::string name);

  const Graph& graph() const { return *graph_; }
  std::size_t captures() const { return captures_; }
  /// How many of the node's `inputs` are not captures.
  std::size_t own_inputs(std::size_t inputs) const;

  /// Checks that the body takes `arguments` and then the node's captures, and returns its output types.
  std::vector<DType> result_types(std::vector<DType> arguments, InputTypes node_inputs) const;
  /// `arguments`, and then the node's captures.
  std::vector<Tensor> with_captures(std::vector<Tensor> arguments, Inputs node_inputs) const;
  std::vector<Tensor> run(std::vector<Tensor> arguments, Inputs node_inputs, BodyRunner runner) const;

  /// Scan output number `output` after zero iterations: its new `axis` has size 0. The other axes are as the
  /// body declares them, or else are inferred from the shapes of the `inputs` that it would have got.
  Tensor empty_stack(std::size_t output, std::int64_t axis, std::vector<Tensor> inputs) const;

 private:
  std::optional<Shape> unseen_shape(std::size_t output, std::vector<Tensor> inputs) const;

  std::string name_;
  Subgraph graph_;
  std::size_t captures_;
};

}  // namespace blocq

#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace blocq {

/// Runs one of an operator's bodies on these inputs. The results may share memory with inputs and constants.
using BodyRunner = FunctionRef<std::vector<Tensor>(const Graph& body, std::span<const Tensor> inputs)>;

/// If, Loop and Scan. They decide when a body runs, and leave how to their caller.
class ControlFlow : public DynamicOp {
 public:
  virtual std::vector<Tensor> evaluate_with(Inputs inputs, BodyRunner run_body) const = 0;
  /// Placeholders for a body's inputs in its first run, from placeholders for the node's inputs. In both
  /// lists, an undefined tensor is one whose shape is not known.
  virtual std::vector<Tensor> first_body_inputs(Inputs inputs) const = 0;

  /// Interprets the bodies.
  std::vector<Tensor> evaluate(Inputs inputs) const final;
  Traits traits() const final;
};

}  // namespace blocq

#pragma once

#include <set>
#include <string>
#include <vector>

#include "blocq/tensor.h"
#include "host.h"
#include "message.h"

namespace blocq::ort {

using Values = std::vector<Ort::ConstValueInfo>;

/// Its inputs, and what its subgraphs use from outside. Those that were left out are null.
Values all_inputs(Ort::ConstNode node);

/// Whether Blocq could be handed this node: it has no subgraph, and its values are tensors that both engines
/// hold alike.
bool can_hand_over(Ort::ConstNode node);

/// The values as inputs of a model. Those among `model_inputs`, whose sizes the host checks, keep them. The
/// others get only a rank: the sizes that a model declares of its inner values are often stale.
std::vector<ValueInfo> describe_inputs(const Values& values, const std::set<std::string>& model_inputs);

struct Constant {
  std::string name;
  /// The host's. Null if it is not a tensor of a type that Blocq has.
  Ort::ConstValue value;
};

/// Those that the graph's nodes read, each once.
std::vector<Constant> constants_of(Ort::ConstGraph graph);

/// The elements of a tensor as the host stores them.
std::string_view bytes_of(Ort::ConstValue value);

/// Writes a graph's nodes, in the order of GetNodes(), as an ONNX model. It may outlive the graph.
class OnnxWriter {
 public:
  OnnxWriter(Ort::ConstGraph graph, const Values& outputs);

  Message write(const std::vector<ValueInfo>& inputs, const std::vector<Constant>& constants) const;

 private:
  /// The model without its graph.
  Message header_;
  /// The graph without its inputs and constants.
  Message nodes_;
};

/// A model that returns its one input.
Message empty_model();

}  // namespace blocq::ort

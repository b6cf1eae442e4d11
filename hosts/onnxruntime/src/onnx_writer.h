#pragma once

#include <string>
#include <vector>

#include "blocq/survey.h"
#include "host_graph.h"
#include "message.h"

namespace blocq::ort {

/// Why the node must stay with the host: it cannot be written for Blocq, or would give other numbers there.
/// Empty if it need not stay.
std::string reason_to_keep(const HostGraph::Node& node);

/// A model whose large constants stay in the host's memory.
struct WrittenModel {
  Message onnx;
  Survey::Constants constants;
};

/// Writes a group's nodes, in their order, as an ONNX model. It may outlive the graph.
class OnnxWriter {
 public:
  OnnxWriter(const HostGraph& graph, const Group& group, const Values& outputs);

  WrittenModel write(const std::vector<ValueInfo>& inputs, const std::vector<Constant>& constants) const;

 private:
  /// The model without its graph.
  Message header_;
  /// The graph without its inputs and constants.
  Message nodes_;
};

/// A model that returns its one input.
Message empty_model();

}  // namespace blocq::ort

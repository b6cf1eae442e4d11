#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "values.h"

namespace blocq::ort {

/// Positions among a graph's nodes, in ascending order.
using Group = std::vector<std::size_t>;

/// What passes between a group and the rest of its graph, each value once.
struct Boundary {
  Values inputs;
  Values constants;
  Values outputs;
};

/// A graph that the host offers, with the links between its nodes. It is valid only during the offer.
class HostGraph {
 public:
  explicit HostGraph(Ort::ConstGraph graph);

  struct Input {
    Ort::ConstValueInfo value;
    /// Empty for a constant, and for an input of the graph.
    std::optional<std::size_t> producer;
    bool constant = false;
  };
  struct Output {
    Ort::ConstValueInfo value;
    std::vector<std::size_t> readers;
    bool leaves_graph = false;
  };
  /// Without the inputs and outputs that were left out.
  struct Node {
    Ort::ConstNode node;
    std::string type;
    std::vector<Input> inputs;
    std::vector<Output> outputs;
  };

  Ort::ConstGraph graph() const { return graph_; }
  /// In an order in which they can run.
  const std::vector<Node>& nodes() const { return nodes_; }
  Group all() const;
  Boundary boundary(const Group& group) const;
  /// The group's nodes that would exchange with the host a value that fails can_pass(), such as a sequence.
  Group misfits(const Group& group) const;

 private:
  std::vector<bool> membership(const Group& group) const;

  Ort::ConstGraph graph_;
  std::vector<Node> nodes_;
};

}  // namespace blocq::ort

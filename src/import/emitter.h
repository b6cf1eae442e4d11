#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/dtype.h"
#include "ir/graph.h"

namespace blocq {

using ValueIds = std::vector<ValueId>;

/// Appends the nodes that one source node becomes. They get their spans and names once all are there.
class Emitter {
 public:
  explicit Emitter(Graph& graph)
      : graph_(graph), first_node_(graph.nodes.size()), first_value_(graph.values.size()) {}

  const Graph& graph() const { return graph_; }

  ValueIds add(OpPtr op, ValueIds inputs);
  /// An ONNX operator as of kRewriteOpset, with one output.
  ValueId add(std::string_view type, ValueIds inputs, Attributes attributes = {});
  ValueId constant(Tensor tensor) { return graph_.add_constant({}, std::move(tensor)); }
  ValueId integers(const Ints& values) { return constant(make_tensor({std::ssize(values)}, values)); }
  /// A scalar of the same type as `like`.
  ValueId number(float value, ValueId like);
  ValueId cast(ValueId value, DType type);
  /// The rank of `value`, as a tensor of shape [1].
  ValueId rank(ValueId value) { return add("Shape", {add("Shape", {value})}); }
  /// The size of one axis of `value`, as a tensor of shape [1].
  ValueId size_of_axis(ValueId value, std::int64_t axis);

  /// Takes back the nodes added so far.
  void discard() { graph_.nodes.resize(first_node_); }
  /// Names a value that was added here. Others keep their names.
  void name(ValueId value, const std::string& name);
  /// Gives `span` to the node that yields `result`, and a numbered part of it to each other node.
  void finish(const Span& span, ValueId result);

 private:
  Graph& graph_;
  std::size_t first_node_;
  std::size_t first_value_;
};

}  // namespace blocq

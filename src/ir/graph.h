#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "blocq/metadata.h"
#include "blocq/tensor.h"
#include "ir/op.h"
#include "ir/span.h"

namespace blocq {

/// An index into Graph::values.
using ValueId = std::int32_t;
/// An optional input that was left out.
inline constexpr ValueId kNoValue = -1;
inline constexpr int kNoRegion = -1;

/// A graph input, a constant or a node's output. Every value has a type. A shape is there only where the
/// model declares one for an input or output; the rest are found when a plan is made.
struct Value : ValueInfo {
  /// Defined for constants.
  Tensor constant;
};

struct Node {
  OpPtr op;
  std::vector<ValueId> inputs;
  /// One per output of the operator, never kNoValue.
  std::vector<ValueId> outputs;
  Span span;
  /// The offloaded region that holds this node, or kNoRegion for the fallback.
  int region = kNoRegion;
  /// Why a pass that matched this node declined it, or why it runs where it does.
  std::string reason;

  /// kNoValue past the end.
  ValueId input(std::size_t index) const { return index < inputs.size() ? inputs[index] : kNoValue; }
  /// The operator as a typed one, or null.
  template <class T>
  const T* as() const {
    return dynamic_cast<const T*>(op.get());
  }
};

/// A dataflow graph in which each value is defined once. Copies share operators and constants.
/// A subgraph is closed: what it uses of outer graphs comes as extra inputs of it and of its node.
struct Graph {
  std::vector<Value> values;
  /// Each node comes after those that feed it.
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  /// May repeat, and may be inputs or constants.
  std::vector<ValueId> outputs;
  /// The name of each output. Passes may point an output at another value, but leave these alone.
  std::vector<ValueInfo> declared_outputs;
  std::vector<SourceNode> sources;
  /// Empty in a body.
  Metadata metadata;

  ValueId add_input(ValueInfo info);
  ValueId add_constant(std::string name, Tensor tensor);
  ValueId add_value(std::string name, DType type);
  /// Appends a node and makes its outputs, typed by the operator's rule and named after the span.
  Node& add_node(OpPtr op, std::vector<ValueId> node_inputs, Span span);
  /// Declares an output under the value's present name.
  void add_output(ValueId value);

  DType type_of(ValueId value) const { return value == kNoValue ? DType::Undefined : values[value].type; }
  std::vector<DType> types_of(const std::vector<ValueId>& ids) const;
  /// Null unless the value is a constant.
  const Tensor* constant(ValueId value) const {
    return value != kNoValue && values[value].constant.defined() ? &values[value].constant : nullptr;
  }
};

/// Such as "node 'conv1' (Conv)".
std::string describe(const Node& node);
/// Runs `action`, and puts describe(node) in front of any error, lack of memory included.
void blaming(const Node& node, FunctionRef<void()> action);

/// For each value, how many inputs of nodes and outputs of the graph name it.
std::vector<int> count_uses(const Graph& graph);

/// Checks order, single definition and types, and throws an error that names the node or value.
void verify(const Graph& graph);
/// Drops nodes that no output needs and values that nothing uses, which renumbers the values.
void remove_unused(Graph& graph);

struct PrintOptions {
  bool spans = true;
};
/// One line per node.
std::string print(const Graph& graph, PrintOptions options = {});

}  // namespace blocq

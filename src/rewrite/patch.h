#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ir/registry.h"
#include "rewrite/graph_view.h"

namespace blocq {

/// New nodes and constants, and the values that they replace. The nodes go where the visited node is, so they
/// may read only what is defined before it, and a patch cannot make a cycle.
///
/// Nodes that lose their last use are removed. Their sources pass to the patch's last contraction, or else
/// its last node, or else the node given to set_heir(). With none of these, the sources are reported as
/// folded.
class Patch {
 public:
  explicit Patch(const GraphView& graph) : graph_(&graph) {}
  Patch(Patch&&) noexcept;
  Patch& operator=(Patch&&) noexcept;
  ~Patch();

  ValueId constant(std::string name, Tensor tensor);
  /// A constant computed from `source` and named after it. `make` runs once per pass for each source and
  /// `how`, so shared weights stay shared.
  ValueId derive(ValueId source, std::string how, FunctionRef<Tensor()> make);
  /// Adds a node that does some or all of the work of `origin`, and returns its first output; further outputs
  /// have consecutive ids. If `origin` is removed, the last node added for it takes its name.
  ValueId add(const Node& origin, OpPtr op, std::vector<ValueId> inputs);
  /// Points every use of `old_value` at `new_value`, which has the same type and shape.
  void replace(ValueId old_value, ValueId new_value);
  /// Sets the existing node that inherits the sources of the removed ones.
  void set_heir(const Node& node) { heir_ = &node; }

  /// These two accept both the graph's values and the patch's.
  DType type_of(ValueId value) const;
  const Tensor* tensor_of(ValueId value) const;

 private:
  friend class Editor;

  struct Added {
    const Node* origin;
    Node node;
  };
  struct Derivation {
    ValueId source;
    std::string how;
    ValueId result;
  };

  ValueId add_value(std::string name, DType type);

  const GraphView* graph_;
  std::vector<Value> values_;
  std::vector<Added> nodes_;
  std::vector<std::pair<ValueId, ValueId>> replacements_;
  std::vector<Derivation> derivations_;
  const Node* heir_ = nullptr;
};

/// What a rule makes of a node: nothing if it does not match, a patch, or why it declines.
struct Outcome {
  Outcome() = default;
  Outcome(Patch accepted) : patch(std::move(accepted)) {}

  std::optional<Patch> patch;
  std::string reason;
};

template <class... Parts>
Outcome declined(const Parts&... because) {
  Outcome outcome;
  outcome.reason = str(because...);
  return outcome;
}

OpPtr make_cast(DType to);

/// Replaces the one output of `node` with a value that the graph has.
Patch forward(const GraphView& graph, const Node& node, ValueId value);
/// Replaces the one output of `node` with that of one new node, which is named after `origin`.
Patch substitute(const GraphView& graph, const Node& node, const Node& origin, OpPtr op,
                 std::vector<ValueId> inputs);

}  // namespace blocq

#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <memory_resource>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "rewrite/shape_facts.h"

namespace blocq {

/// Whether this is one of these operators of ONNX's own domain.
bool is_any(const Op& op, std::initializer_list<std::string_view> types);
std::int64_t integer_attribute(const Node& node, std::string_view name, std::int64_t otherwise);
float float_attribute(const Node& node, std::string_view name, float otherwise);

/// A graph in the middle of a pass, as rules see it. Every query takes kNoValue too.
class GraphView {
 public:
  const std::string& name_of(ValueId value) const { return graph_.values[value].name; }
  DType type_of(ValueId value) const { return graph_.type_of(value); }
  const Tensor* constant(ValueId value) const { return graph_.constant(value); }
  ValueId value_count() const { return static_cast<ValueId>(graph_.values.size()); }
  /// Known for the inputs and outputs of the node being visited, and for all that comes before it.
  ShapeFacts facts(ValueId value) const { return value == kNoValue ? ShapeFacts{} : links_[value].facts; }

  /// Null for graph inputs and constants.
  const Node* producer(ValueId value) const { return value == kNoValue ? nullptr : links_[value].producer; }
  /// Null unless the producer is the ONNX operator `type`.
  const Node* producer(ValueId value, std::string_view type) const;
  /// The position of the value's producer in the graph's order. -1 if there is none, or if the pass has not
  /// reached it yet.
  int position(ValueId value) const;

  /// Counts each input of a node and each graph output.
  int use_count(ValueId value) const { return value == kNoValue ? 0 : links_[value].use_count; }
  /// How many of those uses are graph outputs.
  int output_count(ValueId value) const;
  /// The first few nodes that read the value. There is a limit so that rules take constant time.
  std::vector<const Node*> some_users(ValueId value) const;

  /// The constant that an earlier Patch::derive() made, or kNoValue.
  ValueId derived(ValueId source, const std::string& how) const;

 protected:
  struct Slot : Node {
    int position = -1;
    bool removed = false;
  };
  struct Use {
    /// Null for a graph output.
    Slot* node;
    std::size_t index;
  };
  struct Links {
    Slot* producer = nullptr;
    /// Removed nodes stay in this list, but use_count leaves them out.
    std::pmr::vector<Use> uses;
    int use_count = 0;
    ShapeFacts facts;
  };

  explicit GraphView(Graph& graph) : graph_(graph) {}

  /// Its nodes are moved into slots until the pass ends.
  Graph& graph_;
  /// Holds the lists of uses. Many small allocations would fragment the heap for the next pass.
  std::pmr::monotonic_buffer_resource memory_;
  std::deque<Slot> slots_;
  std::vector<Links> links_;
  std::map<std::pair<ValueId, std::string>, ValueId> derived_;
};

}  // namespace blocq

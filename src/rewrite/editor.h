#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "rewrite/patch.h"

namespace blocq {

/// The driver's side of a GraphView: it hands out the nodes in order, and applies each patch in time that
/// does not grow with the graph.
class Editor final : public GraphView {
 public:
  explicit Editor(Graph& graph);

  /// Fixes the position of the node that was visited last, and returns the next to visit, or null.
  Node* next();
  /// `revisit` says whether next() hands out the patch's nodes.
  void apply(Patch patch, bool revisit);
  /// Puts the nodes back into the graph.
  void finish();

 private:
  Links& add_links();
  Slot& link(Slot& slot);
  void add_use(ValueId value, Use use);
  void infer(const Slot& slot);
  void settle(Slot& slot);
  void redirect(ValueId old_value, ValueId new_value);
  std::vector<Slot*> remove_unused_from(std::vector<ValueId> values);
  void name_new_nodes(const Patch& patch, const std::vector<Slot*>& added);
  Span new_part(const Span& whole);

  /// The slots of the nodes that the pass began with. One block leaves no holes in the heap when it is freed.
  std::vector<Slot> first_slots_;
  Slot* current_ = nullptr;
  /// The next node is at the back.
  std::vector<Slot*> pending_;
  std::vector<Slot*> order_;
  std::unordered_set<std::string> part_names_;
  std::unordered_map<std::string, int> next_part_;
};

}  // namespace blocq

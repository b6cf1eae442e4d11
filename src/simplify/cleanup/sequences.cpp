// Replaces operators on sequences with operators on tensors. An invalid node is left alone, and reports its
// error when it runs.
#include <algorithm>

#include "base/dtype.h"
#include "simplify/rules.h"

namespace blocq {
namespace {

using Items = std::vector<ValueId>;

/// Each insertion lists all items again, so without a limit a chain of them would take quadratic time.
constexpr std::int64_t kMostItems = 1024;

std::optional<Items> known_items(const GraphView& graph, ValueId sequence) {
  const Node* maker = graph.producer(sequence);
  if (!maker || !is_any(*maker->op, {"SequenceConstruct", "SequenceEmpty"})) return std::nullopt;
  return std::ssize(maker->inputs) <= kMostItems ? std::optional(maker->inputs) : std::nullopt;
}

/// The position as an index below `places`, if it is constant and in range. An omitted position means the
/// last.
std::optional<std::int64_t> known_position(const GraphView& graph, ValueId position, std::int64_t length,
                                           std::int64_t places) {
  const Tensor* constant = graph.constant(position);
  if (position != kNoValue && (!constant || constant->size() != 1)) return std::nullopt;
  const std::int64_t given = constant ? integer_at(*constant) : places - 1;
  if (given < -length || given >= places) return std::nullopt;
  return given < 0 ? given + length : given;
}

/// Adds the nodes that replace one.
class Replacement {
 public:
  Replacement(const GraphView& graph, const Node& node) : node_(node), patch_(graph) {}

  ValueId add(std::string_view type, Items inputs, Attributes attributes = {}, std::size_t outputs = 1) {
    return patch_.add(node_, make_op(type, std::move(attributes), outputs), std::move(inputs));
  }
  ValueId scalar(std::int64_t value) { return patch_.constant(name(), make_scalar(value)); }
  ValueId list(const Ints& values) {
    return patch_.constant(name(), make_tensor({std::ssize(values)}, values));
  }

  Patch yield(ValueId result) {
    patch_.replace(node_.outputs[0], result);
    return std::move(patch_);
  }
  Patch yield_sequence(const Items& items) {
    return yield(add(items.empty() ? "SequenceEmpty" : "SequenceConstruct", items));
  }

 private:
  std::string name() const { return str(node_.span.name, ":constant"); }

  const Node& node_;
  Patch patch_;
};

Outcome concatenate(const GraphView& graph, const Node& node, Items items) {
  if (items.empty()) return {};
  Replacement with(graph, node);
  const std::int64_t axis = integer_attribute(node, "axis", 0);
  if (integer_attribute(node, "new_axis", 0) != 0) {
    const ValueId axes = with.list({axis});
    for (ValueId& item : items) item = with.add("Unsqueeze", {item, axes});
  }
  return with.yield(with.add("Concat", items, {{"axis", axis}}));
}

Outcome use_known_items(const GraphView& graph, const Node& node, Items items) {
  if (node.op->is("ConcatFromSequence")) return concatenate(graph, node, std::move(items));
  Replacement with(graph, node);
  const std::int64_t length = std::ssize(items);
  if (node.op->is("SequenceLength")) return with.yield(with.scalar(length));
  const bool inserts = node.op->is("SequenceInsert");
  const auto position =
      known_position(graph, node.input(inserts ? 2 : 1), length, length + (inserts ? 1 : 0));
  if (!position) return {};
  if (node.op->is("SequenceAt")) return with.yield(items[*position]);
  if (inserts) {
    items.insert(items.begin() + *position, node.inputs[1]);
  } else {
    items.erase(items.begin() + *position);
  }
  return with.yield_sequence(items);
}

Outcome split_by_known_sizes(const GraphView& graph, const Node& node) {
  const Tensor* sizes = graph.constant(node.input(1));
  if (!sizes || sizes->rank() != 1 || sizes->size() == 0 || sizes->size() > kMostItems) return {};
  Replacement with(graph, node);
  Items parts = {
      with.add("Split", node.inputs, {{"axis", integer_attribute(node, "axis", 0)}}, sizes->size())};
  while (std::ssize(parts) < sizes->size()) parts.push_back(parts.back() + 1);
  return with.yield_sequence(parts);
}

/// SequenceAt or SequenceLength of equal parts, whose number follows from a shape.
Outcome read_equal_parts(const GraphView& graph, const Node& node, const Node& split) {
  const Tensor* given = graph.constant(split.input(1));
  if (split.input(1) != kNoValue && (!given || given->rank() != 0 || integer_at(*given) < 1)) return {};
  const std::int64_t each = given ? integer_at(*given) : 1;
  const std::int64_t axis = integer_attribute(split, "axis", 0);
  const ValueId data = split.inputs[0];
  Replacement with(graph, node);
  const auto starts = [&] {
    const ValueId total = with.add("Gather", {with.add("Shape", {data}), with.scalar(axis)});
    return with.add("Range", {with.scalar(0), total, with.scalar(each)});
  };
  if (node.op->is("SequenceLength")) return with.yield(with.add("Size", {starts()}));

  const bool keeps_axis = each > 1 || integer_attribute(split, "keepdims", 1) != 0;
  const ValueId position = with.add("Reshape", {node.inputs[1], with.list(keeps_axis ? Ints{1} : Ints{})});
  if (each == 1) return with.yield(with.add("Gather", {data, position}, {{"axis", axis}}));
  // Gather counts a negative position from the end, and refuses one out of range, which Slice would clamp.
  const ValueId start = with.add("Gather", {starts(), position});
  const ValueId end = with.add("Add", {start, with.scalar(each)});
  return with.yield(with.add("Slice", {data, start, end, with.list({axis})}));
}

}  // namespace

Outcome resolve_sequence(const GraphView& graph, const Node& node) {
  if (node.op->is("SplitToSequence")) return split_by_known_sizes(graph, node);
  const bool reads = is_any(*node.op, {"SequenceAt", "SequenceLength"});
  if (!reads && !is_any(*node.op, {"SequenceInsert", "SequenceErase", "ConcatFromSequence"})) return {};
  if (auto items = known_items(graph, node.inputs[0])) return use_known_items(graph, node, std::move(*items));
  const Node* split = graph.producer(node.inputs[0], "SplitToSequence");
  return reads && split ? read_equal_parts(graph, node, *split) : Outcome();
}

}  // namespace blocq

#include "rewrite/pattern.h"

#include <algorithm>
#include <cmath>

namespace blocq::pattern {

struct Pattern::Term {
  enum class Kind : std::uint8_t { Any, Scalar, Op, OneOf };

  Kind kind = Kind::Any;
  int capture = -1;
  std::optional<float> number;
  std::string_view type;
  std::vector<Pattern> parts;
};

namespace {

using Term = Pattern::Term;

/// What is left to match, as a list on the call stack. Recursion is as deep as the pattern is large.
struct Goal {
  const Term* term;
  ValueId value;
  const Goal* next;
};

class Matcher {
 public:
  explicit Matcher(const GraphView& graph) : graph_(graph) {}

  /// Leaves the match as it was if it fails.
  bool solve(const Goal* goal) {
    if (!goal) return true;
    if (goal->value == kNoValue) return false;
    if (goal->term->capture < 0) return solve_term(*goal);
    ValueId& captured = match_.captures.at(goal->term->capture);
    const ValueId before = captured;
    if (before != kNoValue && before != goal->value) return false;
    captured = goal->value;
    if (solve_term(*goal)) return true;
    captured = before;
    return false;
  }

  Match take() { return std::move(match_); }

 private:
  bool solve_term(const Goal& goal) {
    switch (goal.term->kind) {
      case Term::Kind::Any:
        return solve(goal.next);
      case Term::Kind::Scalar:
        return solve_scalar(goal);
      case Term::Kind::Op:
        return solve_op(goal);
      case Term::Kind::OneOf:
        break;
    }
    return std::ranges::any_of(goal.term->parts, [&](const Pattern& choice) {
      const Goal chosen{&choice.term(), goal.value, goal.next};
      return solve(&chosen);
    });
  }

  bool solve_scalar(const Goal& goal) {
    constexpr float kTolerance = 5e-6F;
    const Tensor* tensor = graph_.constant(goal.value);
    if (!tensor || tensor->type() != DType::Float32 || tensor->size() != 1) return false;
    if (const std::optional<float> wanted = goal.term->number) {
      const bool close = std::abs(*tensor->data<float>() - *wanted) <= kTolerance * std::abs(*wanted);
      if (!close) return false;
    }
    if (!solve(goal.next)) return false;
    match_.scalar_rank = std::max(match_.scalar_rank, tensor->rank());
    return true;
  }

  bool solve_op(const Goal& goal) {
    const Node* node = graph_.producer(goal.value, goal.term->type);
    if (!node || node->outputs[0] != goal.value) return false;
    const bool is_new = std::ranges::find(match_.nodes, node) == match_.nodes.end();
    if (is_new) match_.nodes.push_back(node);
    if (solve_inputs(goal, *node, 0, false, goal.next)) return true;
    if (is_any(*node->op, {"Add", "Mul"}) && solve_inputs(goal, *node, 0, true, goal.next)) return true;
    if (is_new) match_.nodes.pop_back();
    return false;
  }

  bool solve_inputs(const Goal& goal, const Node& node, std::size_t index, bool swapped, const Goal* rest) {
    if (index == goal.term->parts.size()) return solve(rest);
    const Goal input{&goal.term->parts[index].term(), node.input(swapped ? 1 - index : index), rest};
    return solve_inputs(goal, node, index + 1, swapped, &input);
  }

  const GraphView& graph_;
  Match match_;
};

}  // namespace

Pattern::Pattern(Term term) : term_(std::make_shared<const Term>(std::move(term))) {}

Pattern Pattern::as(int capture) const {
  return Pattern({.kind = Term::Kind::OneOf, .capture = capture, .parts = {*this}});
}

Pattern any(int capture) { return Pattern({.kind = Term::Kind::Any, .capture = capture}); }
Pattern scalar(int capture) { return Pattern({.kind = Term::Kind::Scalar, .capture = capture}); }
Pattern number(float value) { return Pattern({.kind = Term::Kind::Scalar, .number = value}); }

Pattern op(std::string_view type, std::vector<Pattern> inputs) {
  return Pattern({.kind = Term::Kind::Op, .type = type, .parts = std::move(inputs)});
}

Pattern one_of(std::vector<Pattern> choices) {
  return Pattern({.kind = Term::Kind::OneOf, .parts = std::move(choices)});
}

Pattern operator+(const Pattern& a, const Pattern& b) { return op("Add", {a, b}); }
Pattern operator-(const Pattern& a, const Pattern& b) { return op("Sub", {a, b}); }
Pattern operator*(const Pattern& a, const Pattern& b) { return op("Mul", {a, b}); }
Pattern operator/(const Pattern& a, const Pattern& b) { return op("Div", {a, b}); }

Pattern product(const Pattern& a, const Pattern& b, const Pattern& c) {
  return one_of({(a * b) * c, (a * c) * b, (b * c) * a});
}

std::optional<Match> match(const GraphView& graph, const Pattern& pattern, const Node& root) {
  Matcher matcher(graph);
  const Goal goal{&pattern.term(), root.outputs[0], nullptr};
  if (!matcher.solve(&goal)) return std::nullopt;
  return matcher.take();
}

bool is_private(const GraphView& graph, const Match& match) {
  for (std::size_t i = 1; i < match.nodes.size(); ++i) {
    for (const ValueId value : match.nodes[i]->outputs) {
      std::ptrdiff_t inner_uses = 0;
      for (const Node* user : match.nodes) inner_uses += std::ranges::count(user->inputs, value);
      if (inner_uses != graph.use_count(value)) return false;
    }
  }
  return true;
}

}  // namespace blocq::pattern

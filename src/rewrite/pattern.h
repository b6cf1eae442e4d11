#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "rewrite/graph_view.h"

// Patterns describe a value by the expression that computes it:
//
//   const Pattern x = any(kX);
//   const Pattern swish = x * op("Sigmoid", {x});
namespace blocq::pattern {

inline constexpr int kMaxCaptures = 12;

class Pattern {
 public:
  struct Term;
  explicit Pattern(Term term);

  const Term& term() const { return *term_; }
  /// The same, and the value is captured. A capture that occurs twice stands for the same value.
  Pattern as(int capture) const;

 private:
  std::shared_ptr<const Term> term_;
};

Pattern any(int capture);
/// A float32 constant with one element.
Pattern scalar(int capture);
/// The same, equal to `value` to the six digits that exporters write.
Pattern number(float value);
/// The first output of an ONNX operator whose first inputs match. Add and Mul match in either order.
Pattern op(std::string_view type, std::vector<Pattern> inputs);
/// The first of these that lets the whole pattern match.
Pattern one_of(std::vector<Pattern> choices);

Pattern operator+(const Pattern& a, const Pattern& b);
Pattern operator-(const Pattern& a, const Pattern& b);
Pattern operator*(const Pattern& a, const Pattern& b);
Pattern operator/(const Pattern& a, const Pattern& b);
/// a * b * c, however it is bracketed.
Pattern product(const Pattern& a, const Pattern& b, const Pattern& c);

struct Match {
  Match() { captures.fill(kNoValue); }

  /// kNoValue for a capture in a choice that was not taken.
  ValueId operator[](int capture) const { return captures.at(capture); }

  std::array<ValueId, kMaxCaptures> captures{};
  /// The nodes that op() matched, each once, the root first.
  std::vector<const Node*> nodes;
  /// The highest rank among the scalars. Broadcasting raises the result to it.
  std::int64_t scalar_rank = 0;
};

std::optional<Match> match(const GraphView& graph, const Pattern& pattern, const Node& root);
/// Whether nothing outside the match reads its inner values, so that replacing the root removes them all.
bool is_private(const GraphView& graph, const Match& match);

}  // namespace blocq::pattern

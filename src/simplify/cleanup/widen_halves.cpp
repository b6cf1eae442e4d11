#include "simplify/cleanup/widen_halves.h"

#include <algorithm>
#include <utility>

#include "ir/bodies.h"
#include "ops/attention/cached.h"
#include "rewrite/patch.h"

namespace blocq {
namespace {

bool is_half(DType type) { return type == DType::Float16 || type == DType::BFloat16; }

std::vector<DType> widened(std::vector<DType> types) {
  std::ranges::replace_if(types, is_half, DType::Float32);
  return types;
}

/// A decoder's cache stays narrow. Converting all of it would cost each token more than attending to it.
bool keeps_cache(const Node& node) {
  return node.as<CachedAttention>() && node.input(CachedAttention::kPastKey) != kNoValue;
}

class Widener {
 public:
  explicit Widener(Graph& graph)
      : graph_(graph), twins_(graph.values.size(), kNoValue), computed_wide_(graph.values.size()) {}

  void run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      if (should_widen(node)) {
        add_widened(std::move(node));
        continue;
      }
      // These nodes can read the float32 value, which may leave the Cast to 16 bits unused.
      const bool takes_either = node.op->reads_only_shapes() ||
                                (node.op->is("Cast") && graph_.type_of(node.outputs[0]) == DType::Float32);
      if (takes_either && is_computed_wide(node.input(0))) node.inputs[0] = twins_[node.inputs[0]];
      graph_.nodes.push_back(std::move(node));
    }
    remove_unused(graph_);
  }

 private:
  bool is_computed_wide(ValueId value) const { return value != kNoValue && computed_wide_[value]; }

  /// What comes before the first contraction stays narrow, so that a table of embeddings keeps its size.
  bool should_widen(const Node& node) const {
    const bool wanted =
        node.op->is_contraction() || node.op->is("DequantizeLinear") ||
        std::ranges::any_of(node.inputs, [&](ValueId input) { return is_computed_wide(input); });
    const std::vector<DType> results = graph_.types_of(node.outputs);
    if (!wanted || std::ranges::none_of(results, is_half) || is_any(*node.op, {"CastLike", "BitCast"}) ||
        !bodies_of(*node.op).empty())
      return false;
    try {
      // An operator also gives the types of optional outputs that the node leaves out.
      std::vector<DType> types = node.op->result_types(widened(graph_.types_of(node.inputs)));
      types.resize(results.size());
      return types == widened(results);
    } catch (const Error&) {
      // An attribute ties the operator to the narrow type.
      return false;
    }
  }

  void add_widened(Node node) {
    const bool has_cache = keeps_cache(node);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      ValueId& input = node.inputs[i];
      if (!is_half(graph_.type_of(input)) || (has_cache && CachedAttention::is_cache(i))) continue;
      if (twins_[input] == kNoValue) add_cast(input, add_twin(input));
      input = twins_[input];
    }
    const std::vector<ValueId> narrow_outputs = node.outputs;
    for (ValueId& output : std::span(node.outputs).first(has_cache ? 1 : node.outputs.size())) {
      if (is_half(graph_.type_of(output))) output = add_twin(output);
    }
    graph_.nodes.push_back(std::move(node));
    for (const ValueId output : narrow_outputs) {
      if (twins_[output] == kNoValue) continue;
      computed_wide_[output] = true;
      add_cast(twins_[output], output);
    }
  }

  ValueId add_twin(ValueId value) {
    return twins_[value] = graph_.add_value(graph_.values[value].name, DType::Float32);
  }

  /// The Cast comes from no node of the model, so its span has no sources.
  void add_cast(ValueId from, ValueId to) {
    const DType type = graph_.type_of(to);
    graph_.nodes.push_back(
        {make_cast(type), {from}, {to}, {str(graph_.values[from].name, "_to_", type), {}}, kNoRegion, {}});
  }

  Graph& graph_;
  /// For each 16-bit value, its float32 counterpart, or kNoValue.
  std::vector<ValueId> twins_;
  /// For each 16-bit value, whether it is rounded from that counterpart rather than the reverse.
  std::vector<bool> computed_wide_;
};

}  // namespace

void widen_halves(Graph& graph) {
  const auto multiplies_halves = [&](const Node& node) {
    return node.op->is_contraction() && is_half(graph.type_of(node.input(0)));
  };
  if (std::ranges::any_of(graph.nodes, multiplies_halves)) Widener(graph).run();
}

}  // namespace blocq

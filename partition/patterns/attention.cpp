// Finds attention from its second product back to its first. attention_edges.cpp then takes in what is
// around it.
#include "ops/attention/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/dtype.h"
#include "ops/fused/contraction.h"
#include "partition/patterns/patterns.h"
#include "partition/patterns/scaling.h"
#include "simplify/support/constants.h"
#include "simplify/support/quantized.h"

namespace blocq {
namespace {

using enum FusedAttention::Input;
using Kind = ScoreStep::Kind;

constexpr std::int64_t kMostAxes = 4;

/// A float MatMul, or an integer one with constant scales and zero points for whole tensors.
struct Product {
  const Node* node = nullptr;
  Stored left;
  Stored right;
};

std::optional<Stored> factor_of(const GraphView& graph, const Node& product, ContractionInput value,
                                ContractionInput scale, ContractionInput zero_point) {
  Quantization quantization{graph.type_of(product.inputs[value])};
  if (!is_8bit(quantization.type)) return std::nullopt;
  for (const ContractionInput parameter : {scale, zero_point}) {
    if (product.input(parameter) == kNoValue) continue;
    const Tensor* given = graph.constant(product.input(parameter));
    if (!given || given->size() != 1) return std::nullopt;
    if (parameter == scale) quantization.scale = *given->data<float>();
    if (parameter == zero_point) quantization.zero_point = static_cast<std::int32_t>(integer_at(*given));
  }
  if (quantization.scale < 0 || !std::isnormal(quantization.scale)) return std::nullopt;
  return Stored{product.inputs[value], quantization};
}

std::optional<Product> product_of(const GraphView& graph, const Node& node) {
  if (node.op->is("MatMul") && graph.type_of(node.outputs[0]) == DType::Float32)
    return Product{&node, {node.inputs[0]}, {node.inputs[1]}};
  const auto* op = node.as<FusedMatMul>();
  if (!op || op->common().integer_result || !op->common().epilogue.empty() || node.input(kBias) != kNoValue)
    return std::nullopt;
  const auto left = factor_of(graph, node, kData, kDataScale, kDataZeroPoint);
  const auto right = factor_of(graph, node, kWeight, kWeightScale, kWeightZeroPoint);
  return left && right ? std::optional(Product{&node, *left, *right}) : std::nullopt;
}

/// The float value that was quantized to give `stored`, with the same parameters, or kNoValue.
ValueId unrounded(const GraphView& graph, const Stored& stored) {
  const Node* quantize = graph.producer(stored.value, "QuantizeLinear");
  const bool matches =
      quantize && stored.quantization && quantization_of(graph, *quantize) == stored.quantization;
  return matches ? quantize->inputs[0] : kNoValue;
}

/// The first product, and the steps between it and the softmax.
struct Scores {
  struct Step {
    ScoreStep step;
    ValueId mask = kNoValue;
    Scaling scaling;
  };

  Product product;
  std::vector<Step> steps;
};

class ScoreTracer {
 public:
  explicit ScoreTracer(const GraphView& graph) : graph_(graph) {}

  /// `shape_reader` is a Shape node that may read the value too, since fusing attention removes it.
  std::optional<Scores> trace(ValueId value, std::size_t steps_left,
                              const Node* shape_reader = nullptr) const {
    const auto is_private = [&](ValueId inner) {
      return graph_.use_count(inner) == (shape_reader && shape_reader->inputs[0] == inner ? 2 : 1);
    };
    const Node* node = graph_.producer(value);
    if (!node || !is_private(value)) return std::nullopt;
    if (const auto product = product_of(graph_, *node)) return Scores{*product, {}};
    if (steps_left-- == 0) return std::nullopt;

    const Stored stored = stored_form(graph_, value);
    if (const ValueId before = unrounded(graph_, stored); before != kNoValue && is_private(stored.value))
      return then(trace(before, steps_left), {{Kind::Round, *stored.quantization}});
    if (const auto scaling = scaling_of(graph_, *node))
      return then(trace(scaling->data, steps_left), {{Kind::Scale}, kNoValue, *scaling});
    for (const std::size_t side : {0, 1}) {
      std::optional<Scores> found;
      if (node->op->is("Add"))
        found = then(trace(node->inputs[side], steps_left), addition(node->inputs[1 - side]));
      if (node->op->is("Where")) found = trace_choice(*node, side, steps_left);
      if (found) return found;
    }
    return std::nullopt;
  }

 private:
  static std::optional<Scores> then(std::optional<Scores> scores, const Scores::Step& step) {
    if (scores) scores->steps.push_back(step);
    return scores;
  }

  /// Exporters turn a boolean mask into floats of 0 and minus infinity. This reads the boolean one, which is
  /// a quarter of the size.
  Scores::Step addition(ValueId mask) const {
    constexpr float kHidden = -std::numeric_limits<float>::infinity();
    if (const Node* where = graph_.producer(mask, "Where")) {
      const auto chosen = float_scalar(graph_, where->inputs[1], kMostAxes);
      const auto otherwise = float_scalar(graph_, where->inputs[2], kMostAxes);
      if (chosen == 0.0F && otherwise == kHidden) return {{Kind::FillUnless, {}, kHidden}, where->inputs[0]};
      if (chosen == kHidden && otherwise == 0.0F) return {{Kind::FillWhere, {}, kHidden}, where->inputs[0]};
    }
    return {{Kind::Add}, mask};
  }

  std::optional<Scores> trace_choice(const Node& where, std::size_t side, std::size_t steps_left) const {
    const ValueId scores = where.inputs[1 + side];
    const auto fill = float_scalar(graph_, where.inputs[2 - side], kMostAxes);
    if (!fill) return std::nullopt;
    // Where broadcasts by itself, so a mask need not be expanded to the shape of the scores.
    ValueId mask = where.inputs[0];
    const Node* expand = graph_.use_count(mask) == 1 ? graph_.producer(mask, "Expand") : nullptr;
    const Node* shape = expand ? graph_.producer(expand->inputs[1], "Shape") : nullptr;
    const bool expands_to_scores =
        shape && graph_.use_count(shape->outputs[0]) == 1 && integer_attribute(*shape, "start", 0) == 0 &&
        !shape->op->spec().attributes.has("end") && shape->inputs[0] == stored_form(graph_, scores).value;
    if (expands_to_scores) mask = expand->inputs[0];
    return then(trace(scores, steps_left, expands_to_scores ? shape : nullptr),
                {{side == 0 ? Kind::FillUnless : Kind::FillWhere, {}, *fill}, mask});
  }

  const GraphView& graph_;
};

/// If `guarded` is Where(IsNaN(x), 0, x) and nothing else reads x or the IsNaN, returns x. Otherwise
/// kNoValue.
ValueId before_nan_guard(const GraphView& graph, ValueId guarded) {
  const Node* where = graph.producer(guarded, "Where");
  const Node* test = where ? graph.producer(where->inputs[0], "IsNaN") : nullptr;
  if (!test || test->inputs[0] != where->inputs[2] ||
      float_scalar(graph, where->inputs[1], kMostAxes) != 0.0F)
    return kNoValue;
  return graph.use_count(test->outputs[0]) == 1 && graph.use_count(test->inputs[0]) == 2 ? test->inputs[0]
                                                                                         : kNoValue;
}

/// Traces the attention weights back to their Softmax, and records any roundings and NaN guard in `params`.
const Node* trace_weights(const GraphView& graph, Stored weights, AttentionParams& params) {
  if (graph.use_count(weights.value) != 1) return nullptr;
  if (!weights.quantization) {
    if (const ValueId before = before_nan_guard(graph, weights.value); before != kNoValue) {
      params.zeroes_nan = true;
      weights.value = before;
    }
    if (const Node* softmax = graph.producer(weights.value, "Softmax")) return softmax;
    weights = stored_form(graph, weights.value);
  }
  const ValueId before = unrounded(graph, weights);
  if (before == kNoValue || graph.use_count(weights.value) != 1 ||
      params.weight_roundings.size() == AttentionParams::kMostWeightRoundings) {
    return nullptr;
  }
  params.weight_roundings.insert(params.weight_roundings.begin(), *weights.quantization);
  return trace_weights(graph, {before}, params);
}

/// The result's rank if the shape facts or a following Transpose prove it, or else 0. No operand can have a
/// higher rank.
std::int64_t rank_of_result(const GraphView& graph, ValueId result) {
  if (graph.facts(result).exact) return graph.facts(result).min_rank;
  for (const Node* user : graph.some_users(result)) {
    const bool quantizes = user->op->is("QuantizeLinear") && user->inputs[0] == result;
    for (const Node* reader : quantizes ? graph.some_users(user->outputs[0]) : std::vector{user}) {
      const Ints* order =
          reader->op->is("Transpose") ? reader->op->spec().attributes.find<Ints>("perm") : nullptr;
      if (order && !order->empty()) return std::ssize(*order);
    }
  }
  return 0;
}

}  // namespace

Outcome fuse_attention(const GraphView& graph, const Node& node) {
  const auto second = product_of(graph, node);
  AttentionParams params;
  const Node* softmax = second ? trace_weights(graph, second->left, params) : nullptr;
  if (!softmax) return {};
  const auto scores = ScoreTracer(graph).trace(softmax->inputs[0], AttentionParams::kMostSteps);
  if (!scores) return {};

  const std::int64_t rank = rank_of_result(graph, node.outputs[0]);
  const std::int64_t axis = integer_attribute(*softmax, "axis", softmax->op->spec().opset < 13 ? 1 : -1);
  if ((rank != 3 && rank != kMostAxes) || (axis != -1 && axis != rank - 1)) return {};
  params.result_axes = rank == 3 ? Ints{0, 1, 2} : Ints{0, 1, 2, 3};
  std::vector<ValueId> inputs;
  for (const Stored& operand : {scores->product.left, scores->product.right, second->right}) {
    if (graph.facts(operand.value).min_rank != rank) return {};
    params.operands.at(inputs.size()) = {.axes = params.result_axes, .stored = operand.quantization};
    inputs.push_back(operand.value);
  }
  // The first product takes K transposed.
  std::swap(params.operands[kKey].axes[rank - 2], params.operands[kKey].axes[rank - 1]);

  Patch patch(graph);
  params.steps.clear();
  for (const auto& [step, mask, scaling] : scores->steps) {
    params.steps.push_back(step);
    inputs.push_back(step.kind == Kind::Scale ? factor_input(patch, scaling) : mask);
  }
  patch.replace(node.outputs[0],
                patch.add(node, std::make_shared<FusedAttention>(std::move(params)), inputs));
  return patch;
}

}  // namespace blocq

#include <cmath>

#include "base/dtype.h"
#include "ops/fused/contraction.h"
#include "ops/fused/norm.h"
#include "ops/fused/pointwise.h"
#include "ops/fused/pool.h"
#include "partition/patterns/patterns.h"
#include "simplify/support/activation_of.h"
#include "simplify/support/constants.h"
#include "simplify/support/quantized.h"

namespace blocq {
namespace {

/// Keeps the pass linear, and an epilogue within what oneDNN takes as post-ops.
constexpr std::size_t kMaxSteps = Epilogue::kMostOperands;

/// A node, expressed as epilogue steps on the float32 value `data`. The fused op that takes these steps into
/// its epilogue is called their host.
struct Tail {
  ValueId data = kNoValue;
  Epilogue epilogue;
  /// The second operand, if a step is a Combine.
  ValueId operand = kNoValue;
  /// Instead of `operand`: new constants, one for each Combine.
  std::vector<Tensor> constants;

  void append_operands(const Node& node, Patch& patch, std::vector<ValueId>& inputs) const {
    if (operand != kNoValue) inputs.push_back(operand);
    for (const Tensor& constant : constants)
      inputs.push_back(patch.constant(str(node.span.name, ".per_channel"), constant));
  }
};

const Epilogue* epilogue_of(const Node& node) {
  if (const auto* op = node.as<Contraction>())
    return op->common().integer_result ? nullptr : &op->common().epilogue;
  if (const auto* op = node.as<FusedPointwise>()) return &op->params().epilogue;
  if (const auto* op = node.as<FusedPool>()) return &op->params().epilogue;
  if (const auto* op = node.as<FusedNorm>()) return &op->params().epilogue;
  return nullptr;
}

OpPtr with_epilogue(const Node& node, Epilogue epilogue) {
  if (const auto* op = node.as<Contraction>()) {
    ContractionParams params = op->common();
    params.epilogue = std::move(epilogue);
    return op->with(std::move(params));
  }
  if (const auto* op = node.as<FusedPointwise>())
    return std::make_shared<FusedPointwise>(PointwiseParams{op->params().input, std::move(epilogue)});
  if (const auto* op = node.as<FusedNorm>()) {
    NormParams params = op->params();
    params.epilogue = std::move(epilogue);
    return std::make_shared<FusedNorm>(std::move(params));
  }
  PoolParams params = node.as<FusedPool>()->params();
  params.epilogue = std::move(epilogue);
  return std::make_shared<FusedPool>(std::move(params));
}

/// The fused op that yields `value`, if nothing else reads it.
const Node* sole_producer(const GraphView& graph, ValueId value) {
  const Node* node = graph.producer(value);
  return node && node->outputs.size() == 1 && graph.use_count(value) == 1 && epilogue_of(*node) ? node
                                                                                                : nullptr;
}

/// The fused op that yields `stored`, if more steps can be appended to its epilogue.
const Node* host_of_stored(const GraphView& graph, const Stored& stored) {
  const Node* host = sole_producer(graph, stored.value);
  if (!host) return nullptr;
  // An 8-bit max pool stays a maximum of bytes, so only a table may follow it.
  const auto* pool = host->as<FusedPool>();
  if (pool && pool->params().kind == PoolParams::Kind::Max && pool->params().epilogue.output) return nullptr;
  const Epilogue& epilogue = *epilogue_of(*host);
  return epilogue.output == stored.quantization && !epilogue.table ? host : nullptr;
}

const Node* host_of(const GraphView& graph, const Tail& tail) {
  const Node* host =
      graph.use_count(tail.data) == 1 ? host_of_stored(graph, stored_form(graph, tail.data)) : nullptr;
  if (!host || (host->as<FusedPool>() && tail.epilogue.operand_count() > 0)) return nullptr;
  const Epilogue& epilogue = *epilogue_of(*host);
  const std::size_t steps = epilogue.steps.size() + (epilogue.output ? 1 : 0) + tail.epilogue.steps.size();
  return steps <= kMaxSteps ? host : nullptr;
}

/// Quantizing is monotonic, so rounding before a clamp adds nothing to the same rounding after it.
void merge_equal_roundings(Epilogue& epilogue) {
  std::vector<EpilogueStep>& steps = epilogue.steps;
  if (!epilogue.output || steps.size() < 2) return;
  const auto* clamp = std::get_if<Activation>(&steps.back());
  if (clamp && clamp->kind == Activation::Kind::Clip &&
      steps.end()[-2] == EpilogueStep(RoundTrip{*epilogue.output}))
    steps.erase(steps.end() - 2);
}

Patch extend(const GraphView& graph, const Node& node, const Node& host, const Tail& tail) {
  Epilogue epilogue = *epilogue_of(host);
  if (epilogue.output) epilogue.steps.emplace_back(RoundTrip{*epilogue.output});
  epilogue.steps.insert(epilogue.steps.end(), tail.epilogue.steps.begin(), tail.epilogue.steps.end());
  epilogue.output = tail.epilogue.output;
  merge_equal_roundings(epilogue);
  std::vector<ValueId> inputs = host.inputs;
  if (host.as<Contraction>() && tail.epilogue.operand_count() > 0 && inputs.size() < kFirstEpilogueOperand)
    inputs.resize(kFirstEpilogueOperand, kNoValue);
  Patch patch(graph);
  tail.append_operands(node, patch, inputs);
  patch.replace(node.outputs[0],
                patch.add(host, with_epilogue(host, std::move(epilogue)), std::move(inputs)));
  return patch;
}

Patch start(const GraphView& graph, const Node& node, const Stored& input, const Tail& tail) {
  Patch patch(graph);
  std::vector<ValueId> inputs = {input.value};
  tail.append_operands(node, patch, inputs);
  const auto op = std::make_shared<FusedPointwise>(PointwiseParams{input.quantization, tail.epilogue});
  patch.replace(node.outputs[0], patch.add(node, op, std::move(inputs)));
  return patch;
}

Tail step_on(ValueId data, EpilogueStep step, ValueId operand = kNoValue) {
  return {data, {{step}}, operand};
}

/// Arithmetic with a scalar constant, where a multiplication and an addition give the very same result.
std::optional<Tail> linear_tail(const GraphView& graph, const Node& node, std::size_t side) {
  const ValueId data = node.inputs[side];
  const auto constant = float_scalar(graph, node.inputs[1 - side], graph.facts(data).min_rank);
  if (!constant || !std::isfinite(*constant)) return std::nullopt;
  // Adding minus zero, unlike zero, keeps the sign of a zero.
  const auto linear = [&](float alpha, float beta = -0.0F) {
    return step_on(data, Activation{Activation::Kind::Linear, alpha, beta});
  };
  if (node.op->is("Add")) return linear(1, *constant);
  if (node.op->is("Mul")) return linear(*constant);
  if (node.op->is("Sub")) return side == 0 ? linear(1, -*constant) : linear(-1, *constant);
  int exponent = 0;
  const bool power_of_two = std::abs(std::frexp(*constant, &exponent)) == 0.5F;
  if (side == 0 && power_of_two && std::isnormal(1 / *constant)) return linear(1 / *constant);
  return std::nullopt;
}

Tail combine_tail(const GraphView& graph, const Node& node, std::size_t side) {
  const Stored operand = stored_form(graph, node.inputs[1 - side]);
  const auto kind = node.op->is("Add") ? Combine::Kind::Add : Combine::Kind::Mul;
  return step_on(node.inputs[side], Combine{kind, operand.quantization}, operand.value);
}

/// Chooses which input of an Add or Mul is the data. It prefers a contraction's result, and of two hosts the
/// later, since the other operand is then ready. With no host, the earlier input is the data: a gate or a
/// mask is computed from the tensor that it applies to.
Tail best_combine_tail(const GraphView& graph, const Node& node) {
  const auto merit = [&](const Tail& tail) {
    const int position = graph.position(stored_form(graph, tail.data).value);
    if (const Node* host = host_of(graph, tail)) return std::pair(host->as<Contraction>() ? 3 : 2, position);
    return std::pair(stored_constant(graph, tail.data) == kNoValue ? 1 : 0, -position);
  };
  const Tail first = combine_tail(graph, node, 0);
  const Tail second = combine_tail(graph, node, 1);
  return merit(second) > merit(first) ? second : first;
}

/// a - b is exactly -(-a + b). The detour pays only where it keeps 8-bit data or a fused op's result in a
/// region.
std::optional<Tail> difference_tail(const GraphView& graph, const Node& node) {
  const Activation negate{Activation::Kind::Linear, -1, 0};
  const Stored subtrahend = stored_form(graph, node.inputs[1]);
  Tail tail{node.inputs[0],
            {{negate, Combine{Combine::Kind::Add, subtrahend.quantization}, negate}},
            subtrahend.value};
  if (host_of(graph, tail) || stored_form(graph, tail.data).quantization) return tail;
  return std::nullopt;
}

Combine per_channel(Combine::Kind kind) { return {.kind = kind, .keeps_shape = true}; }

Tail quantization_tail(ValueId data, const ChannelQuantization& channels) {
  const Quantization output{channels.type, 1, channels.common_zero_point.value_or(0)};
  Tail tail{data, {{per_channel(Combine::Kind::Div)}, output}, kNoValue, {channels.scales}};
  if (!channels.common_zero_point) {
    tail.epilogue.steps.emplace_back(per_channel(Combine::Kind::RoundThenAdd));
    tail.constants.push_back(channels.zero_points);
  }
  return tail;
}

Patch dequantize_channels(const GraphView& graph, const Node& node, const ChannelQuantization& channels) {
  const Tensor negated = make_op("Neg")->evaluate(std::vector{channels.zero_points})[0];
  const Tail tail{.epilogue = {{per_channel(Combine::Kind::Add), per_channel(Combine::Kind::Mul)}},
                  .constants = {negated, channels.scales}};
  return start(graph, node, {node.inputs[0], Quantization{channels.type, 1, 0}}, tail);
}

/// Only division by a constant is fused. A quotient of two run-time tensors is too rare to be worth it.
std::optional<Tail> quotient_tail(const GraphView& graph, const Node& node) {
  if (!graph.constant(node.inputs[1])) return std::nullopt;
  return step_on(node.inputs[0], Combine{Combine::Kind::Div}, node.inputs[1]);
}

std::optional<Tail> tail_of(const GraphView& graph, const Node& node) {
  if (graph.type_of(node.input(0)) != DType::Float32) return std::nullopt;
  if (const auto activation = activation_of(graph, node)) return step_on(node.inputs[0], *activation);
  if (const auto quantization = quantization_of(graph, node)) return Tail{node.inputs[0], {{}, quantization}};
  if (const auto channels = channel_quantization_of(graph, node))
    return quantization_tail(node.inputs[0], *channels);
  if (const auto* op = node.as<FusedPointwise>();
      op && node.inputs.size() == 1 && !op->params().epilogue.table)
    return Tail{node.inputs[0], op->params().epilogue};
  if (!is_any(*node.op, {"Add", "Mul", "Sub", "Div"})) return std::nullopt;
  for (const std::size_t side : {0, 1}) {
    if (auto tail = linear_tail(graph, node, side)) return tail;
  }
  if (is_any(*node.op, {"Add", "Mul"})) return best_combine_tail(graph, node);
  return node.op->is("Sub") ? difference_tail(graph, node) : quotient_tail(graph, node);
}

bool is_square(const GraphView& graph, const Node& node) {
  return node.op->is("Pow") && graph.type_of(node.inputs[0]) == DType::Float32 &&
         float_scalar(graph, node.inputs[1], graph.facts(node.inputs[0]).min_rank) == 2;
}

Outcome attach_table(const GraphView& graph, const Node& node, LookupTable table) {
  const Node* host = sole_producer(graph, node.inputs[0]);
  if (!host) return {};
  Epilogue epilogue = *epilogue_of(*host);
  if (const std::optional<LookupTable>& first = epilogue.table) {
    const LookupTable second = table;
    for (std::size_t i = 0; i < table.bytes.size(); ++i)
      table.bytes.at(i) = second.bytes.at(first->bytes.at(i));
  }
  epilogue.table = table;
  return substitute(graph, node, *host, with_epilogue(*host, std::move(epilogue)), host->inputs);
}

Outcome decline_quantization(const GraphView& graph, const Node& node) {
  if (!graph.constant(node.input(1))) return declined("its scale is not a constant");
  if (integer_attribute(node, "block_size", 0) != 0) return declined("it is quantized in blocks");
  if (!is_per_tensor(graph, node) && !graph.facts(node.inputs[0]).exact)
    return declined("it has a scale for each channel, and the rank of its input is not known before it runs");
  return declined(
      "only quantization between float32 and 8 bits, with a positive scale and a constant zero point, is "
      "offloaded");
}

}  // namespace

Outcome grow_epilogue(const GraphView& graph, const Node& node) {
  if (const auto* op = node.as<FusedPointwise>()) {
    const auto& [input, epilogue] = op->params();
    if (epilogue.table && epilogue.steps.empty() && epilogue.output == input)
      return attach_table(graph, node, *epilogue.table);
  }
  if (is_square(graph, node)) {
    // A square reads its base twice, so the base must be in memory and the step cannot join its producer's
    // epilogue.
    const Stored base = stored_form(graph, node.inputs[0]);
    return start(graph, node, base,
                 step_on(base.value, Combine{Combine::Kind::Mul, base.quantization}, base.value));
  }
  const auto tail = tail_of(graph, node);
  if (!tail) return node.op->is("QuantizeLinear") ? decline_quantization(graph, node) : Outcome();
  const Node* host = host_of(graph, *tail);
  return host ? extend(graph, node, *host, *tail) : start(graph, node, stored_form(graph, tail->data), *tail);
}

Outcome fuse_dequantization(const GraphView& graph, const Node& node) {
  if (!node.op->is("DequantizeLinear")) return {};
  if (const Tensor constant = float_constant(graph, node.outputs[0]); constant.defined()) {
    Patch patch(graph);
    patch.replace(node.outputs[0], patch.constant(graph.name_of(node.inputs[0]), constant));
    return patch;
  }
  if (const auto channels = channel_quantization_of(graph, node))
    return dequantize_channels(graph, node, *channels);
  const Stored stored = stored_form(graph, node.outputs[0]);
  if (!stored.quantization) return decline_quantization(graph, node);
  // The result of a conv or pool has its layout changed next, which is cheaper on 8 bits.
  const Node* host = host_of_stored(graph, stored);
  if (host && !host->as<FusedConv>() && !host->as<FusedPool>() &&
      epilogue_of(*host)->steps.size() < kMaxSteps)
    return extend(graph, node, *host, {});
  return start(graph, node, stored, {});
}

}  // namespace blocq

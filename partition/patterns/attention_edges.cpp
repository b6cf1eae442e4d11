// Takes the nodes before and after a FusedAttention into it, one at a time, so that it reads Q, K and V where
// they were computed and writes its result where it is read.
#include "base/dtype.h"
#include "ops/attention/attention.h"
#include "partition/patterns/patterns.h"
#include "partition/patterns/scaling.h"
#include "rewrite/shape_facts.h"
#include "simplify/support/permutation.h"
#include "simplify/support/quantized.h"

namespace blocq {
namespace {

using enum FusedAttention::Input;
using Repeat = AttentionOperand::Repeat;

/// The permutation of `second` after `first`.
Ints composed(const Ints& first, Ints second) {
  for (std::int64_t& axis : second) axis = first[axis];
  return second;
}

/// Each method takes one kind of node into the operand, and returns whether it did.
class OperandGrower {
 public:
  OperandGrower(const GraphView& graph, const Node& attention, std::size_t index)
      : graph_(graph),
        attention_(attention),
        index_(index),
        params_(attention.as<FusedAttention>()->params()),
        operand_(params_.operands.at(index)),
        inputs_(attention.inputs),
        patch_(graph) {
    inputs_.resize(kInputCount, kNoValue);
  }

  Outcome grow() {
    const Node* node = graph_.producer(inputs_[index_]);
    if (!node || !(take_transpose(*node) || take_dequantization() || take_scaling(*node) ||
                   take_rounding(*node) || take_repeat(*node))) {
      return {};
    }
    while (inputs_.back() == kNoValue) inputs_.pop_back();
    patch_.replace(attention_.outputs[0],
                   patch_.add(attention_, std::make_shared<FusedAttention>(params_), inputs_));
    return std::move(patch_);
  }

 private:
  std::int64_t rank() const { return std::ssize(operand_.axes); }
  bool has_factor() const { return inputs_[kFirstFactor + index_] != kNoValue; }

  /// A Transpose that has other readers, such as a key cache, stays in the graph for them.
  bool take_transpose(const Node& node) {
    const auto permutation = permutation_of(graph_, node);
    if (!permutation || std::ssize(*permutation) != rank()) return false;
    const Ints axes = composed(*permutation, operand_.axes);
    // Keep a Transpose that makes the features contiguous: it costs less than strided reads in the kernel.
    if (operand_.axes.back() == rank() - 1 && axes.back() != rank() - 1) return false;
    operand_.axes = axes;
    inputs_[index_] = node.inputs[0];
    return true;
  }

  bool take_dequantization() {
    const Stored stored = stored_form(graph_, inputs_[index_]);
    if (!stored.quantization) return false;
    operand_.stored = stored.quantization;
    inputs_[index_] = stored.value;
    return true;
  }

  /// Empty if the node is not a scaling, or if its scalar might raise the rank.
  std::optional<Scaling> plain_scaling(const Node* node) const {
    const auto scaling = node ? scaling_of(graph_, *node) : std::nullopt;
    if (!scaling) return std::nullopt;
    const ShapeFacts scalar = graph_.facts(scaling->scalar);
    const bool keeps_rank =
        graph_.facts(scaling->data).min_rank == rank() || (scalar.exact && scalar.min_rank < rank());
    return keeps_rank ? scaling : std::nullopt;
  }

  bool take_scaling(const Node& node) {
    const auto scaling = plain_scaling(&node);
    if (!scaling || has_factor()) return false;
    inputs_[kFirstFactor + index_] = factor_input(patch_, *scaling);
    inputs_[index_] = scaling->data;
    return true;
  }

  /// Takes a QuantizeLinear only if it follows a scaling. Otherwise it is better fused into the layer that
  /// computes the operand.
  bool take_rounding(const Node& node) {
    if (!node.op->is("QuantizeLinear") || operand_.rounding || has_factor() ||
        graph_.use_count(node.outputs[0]) != 1 || quantization_of(graph_, node) != operand_.stored ||
        !plain_scaling(graph_.producer(node.inputs[0]))) {
      return false;
    }
    operand_.rounding = std::exchange(operand_.stored, std::nullopt);
    inputs_[index_] = node.inputs[0];
    return true;
  }

  bool take_repeat(const Node& reshape) {
    if (!reshape.op->is("Reshape") || reshape.input(1) == kNoValue || index_ == kQuery ||
        operand_.repeat != Repeat::No || operand_.axes != Ints{0, 1, 2, 3}) {
      return false;
    }
    const Node* expand = graph_.producer(reshape.inputs[0], "Expand");
    const Node* unsqueeze = expand ? graph_.producer(expand->inputs[0], "Unsqueeze") : nullptr;
    if (!unsqueeze || !graph_.facts(unsqueeze->inputs[0]).has_rank(4) ||
        graph_.type_of(expand->inputs[1]) != DType::Int64 ||
        graph_.type_of(reshape.inputs[1]) != DType::Int64) {
      return false;
    }
    const auto axes = constant_axes(graph_, *unsqueeze);
    if (axes != Ints{2} && axes != Ints{-3}) return false;
    operand_.repeat =
        integer_attribute(reshape, "allowzero", 0) != 0 ? Repeat::ZeroIsZero : Repeat::ZeroCopiesSize;
    inputs_[FusedAttention::expansion_input(index_)] = expand->inputs[1];
    inputs_[FusedAttention::expansion_input(index_) + 1] = reshape.inputs[1];
    inputs_[index_] = unsqueeze->inputs[0];
    return true;
  }

  const GraphView& graph_;
  const Node& attention_;
  std::size_t index_;
  AttentionParams params_;
  AttentionOperand& operand_;
  std::vector<ValueId> inputs_;
  Patch patch_;
};

}  // namespace

Outcome grow_attention_operand(const GraphView& graph, const Node& node) {
  if (!node.as<FusedAttention>()) return {};
  for (const std::size_t operand : {kQuery, kKey, kValue}) {
    if (Outcome outcome = OperandGrower(graph, node, operand).grow(); outcome.patch) return outcome;
  }
  return {};
}

Outcome grow_attention_result(const GraphView& graph, const Node& node) {
  const Node* attention = graph.producer(node.input(0));
  if (!attention || !attention->as<FusedAttention>() || graph.use_count(node.inputs[0]) != 1) return {};
  AttentionParams params = attention->as<FusedAttention>()->params();
  const auto permutation = permutation_of(graph, node);
  const std::int64_t rank = std::ssize(params.result_axes);
  if (permutation && std::ssize(*permutation) == rank && permutation->back() == rank - 1) {
    params.result_axes = composed(params.result_axes, *permutation);
  } else if (node.op->is("QuantizeLinear") && quantization_of(graph, node)) {
    params.output = quantization_of(graph, node);
  } else {
    return {};
  }
  return substitute(graph, node, *attention, std::make_shared<FusedAttention>(std::move(params)),
                    attention->inputs);
}

}  // namespace blocq

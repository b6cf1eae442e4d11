#pragma once

#include "rewrite/driver.h"

// The rules of simplification. simplify.cpp lists them in the order they run.
namespace blocq {

/// Evaluates nodes whose inputs are all constant, except DequantizeLinear and random ones. Copies of the rule
/// share one budget for the bytes that folding adds to the model.
Rule fold_constants(std::uint64_t memory_limit);
/// Keeps one of each set of equal quantization nodes. The rule has state, so make a new one for each pass.
Rule merge_duplicates();

Outcome drop_identity(const GraphView& graph, const Node& node);
/// Turns an operator that fits several ranks into those that the other rules know, if the rank can be proved.
Outcome resolve_by_rank(const GraphView& graph, const Node& node);
Outcome merge_transposes(const GraphView& graph, const Node& node);
/// Moves a Transpose below an activation, or two equal ones below the Add or Mul that joins them.
Outcome sink_transpose(const GraphView& graph, const Node& node);
/// Turns the operators on a sequence into operators on tensors, where its items or its equal parts are known.
Outcome resolve_sequence(const GraphView& graph, const Node& node);
Outcome sum_to_add(const GraphView& graph, const Node& node);
Outcome spatial_mean_to_pool(const GraphView& graph, const Node& node);

/// Drops a QuantizeLinear that undoes the DequantizeLinear before it.
Outcome cancel_requantization(const GraphView& graph, const Node& node);
/// Moves a DequantizeLinear below the data movement that follows it.
Outcome sink_dequantization(const GraphView& graph, const Node& node);
/// Moves a QuantizeLinear above the data movement that precedes it.
Outcome hoist_quantization(const GraphView& graph, const Node& node);
/// Moves a constant's per-axis DequantizeLinear below a Transpose or view that keeps the axis whole.
Outcome sink_weight_dequantization(const GraphView& graph, const Node& node);
/// Gathers from a table with a scale for each row before it dequantizes, so that the table stays in 8 bits.
Outcome dequantize_gathered_rows(const GraphView& graph, const Node& node);

Outcome recognize_activation(const GraphView& graph, const Node& node);
Outcome recognize_layer_norm(const GraphView& graph, const Node& node);
/// Points a Shape at a norm's input, so that what follows the norm can be fused with it.
Outcome read_shape_before_norm(const GraphView& graph, const Node& node);
Outcome fold_layer_norm_bias(const GraphView& graph, const Node& node);

/// The start of the reason given for a layer that has a quantized operand but stays in float.
inline constexpr std::string_view kComputedInFloat = "it is computed in float, because ";

/// Turns a recurrent layer with constant weights into a dense layer over all time steps, and a Recurrence.
Outcome split_recurrent_layer(const GraphView& graph, const Node& node);
/// QDQ, QOperator and integer conv, Gemm and MatMul.
Outcome fuse_quantized_contraction(const GraphView& graph, const Node& node);
/// MatMulNBits and similar operators, and a Gemm or MatMul with weight-only or block quantization. The rule
/// has state, so make a new one for each pass.
Rule fuse_block_weights();
/// Float conv, Gemm and MatMul whose weight is a float constant.
Outcome fuse_float_layer(const GraphView& graph, const Node& node);
/// Any float conv, Gemm and MatMul, with constant weights dequantized. Partitioning uses it on what is left.
Outcome fuse_float_contraction(const GraphView& graph, const Node& node);

/// The Cast and the run-time scale that follow an integer sum under dynamic quantization.
Outcome fold_dynamic_scale(const GraphView& graph, const Node& node);
/// Batch norm, and arithmetic with per-channel constants, after a fused contraction.
Outcome fold_affine(const GraphView& graph, const Node& node);
/// A Pad with zeros before a fused conv.
Outcome fold_padding(const GraphView& graph, const Node& node);

/// Gives the bodies of an If, Loop or Scan what their own passes need from the enclosing graph: captured
/// constants, the quantization nodes that feed them, and proved ranks. The pass must not revisit the result.
Outcome specialize_bodies(const GraphView& graph, const Node& node);

}  // namespace blocq

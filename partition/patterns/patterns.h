#pragma once

#include "rewrite/driver.h"

// The rules of partitioning. partition.cpp lists them in the order they run.
namespace blocq {

/// Two products around a Softmax, with the scales, masks and roundings between them.
Outcome fuse_attention(const GraphView& graph, const Node& node);
/// A Transpose, scaling, quantization or repeat of heads before attention's Q, K or V.
Outcome grow_attention_operand(const GraphView& graph, const Node& node);
/// A Transpose or QuantizeLinear after attention.
Outcome grow_attention_result(const GraphView& graph, const Node& node);
/// The Concats that append a decoder's new keys and values to its cache, with the repeat of heads and the cut
/// of the mask that depend on the cache's length.
Outcome fuse_cache(const GraphView& graph, const Node& node);
/// x * cos + rotate_half(x) * sin, with a Transpose before it.
Outcome fuse_rotary(const GraphView& graph, const Node& node);

/// Max and average pools, with the DequantizeLinear before them.
Outcome fuse_pool(const GraphView& graph, const Node& node);
/// Layer norm and RMS norm over the last axis.
Outcome fuse_norm(const GraphView& graph, const Node& node);
/// Gives a fused norm the dequantization or the pointwise work, such as a residual Add, that only it reads.
Outcome take_work_before_norm(const GraphView& graph, const Node& node);
/// An elementwise function of one 8-bit tensor with an 8-bit result, however many nodes spell it.
Outcome tabulate(const GraphView& graph, const Node& node);

/// Appends an activation, Add, Mul, QuantizeLinear or table to the epilogue of the fused op that feeds it, or
/// starts a FusedPointwise with it.
Outcome grow_epilogue(const GraphView& graph, const Node& node);
/// The same for a DequantizeLinear that none of its users absorbed. If its input is constant, it is folded.
Outcome fuse_dequantization(const GraphView& graph, const Node& node);

/// Dense layers of one width that read the same data, such as attention's Q, K and V.
Outcome merge_dense_layers(const GraphView& graph, const Node& node);

}  // namespace blocq

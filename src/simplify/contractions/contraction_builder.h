#pragma once

#include "rewrite/patch.h"

namespace blocq {

/// An operand of a contraction as the model stores it. A float operand has no scale or zero point.
struct Factor {
  ValueId value = kNoValue;
  ValueId scale = kNoValue;
  ValueId zero_point = kNoValue;
  /// The axis of per-channel scales and zero points.
  std::int64_t axis = 0;
};

/// What every spelling of conv, Gemm and MatMul comes down to. Geometry is in the node's attributes.
struct ContractionForm {
  enum class Kind : std::uint8_t { Conv, ConvTranspose, Gemm, MatMul };
  enum class Sum : std::uint8_t {
    /// The model multiplies floats, so its sums cannot overflow.
    Float,
    /// The model sums in int32, and scales the sum.
    ScaledInteger,
    /// The int32 sum is the result.
    Integer,
  };

  Kind kind = Kind::Conv;
  Sum sum = Sum::Float;
  Factor data;
  Factor weight;
  /// Float32, or int32 in units of the sum.
  ValueId bias = kNoValue;
  /// The parameters of a QuantizeLinear to follow, if any.
  Factor output;
};

/// Replaces `node` with a FusedConv, FusedDense or FusedMatMul, or says why that would not be exact.
Outcome build_contraction(const GraphView& graph, const Node& node, const ContractionForm& form);

/// A Gemm's first operand, quantized or not, as a matrix with transA applied.
ValueId rows_of_gemm(const GraphView& graph, Patch& patch, const Node& gemm, ValueId data);

}  // namespace blocq

#pragma once

#include "ops/recurrent/sweep.h"

// The portable kernel of recurrent layers, on weights that are not packed.
namespace blocq {

/// W or R.
struct GateWeights {
  /// [directions][width][depth], or with the last two swapped if `depth_first`, as 8-bit ones always are.
  Tensor values;
  bool depth_first = false;
  /// [directions][width], for 8-bit values only. The zero points have the values' type.
  Tensor scales;
  Tensor zero_points;

  std::int64_t width() const { return values.shape()[depth_first ? 2 : 1]; }
  std::int64_t depth() const { return values.shape()[depth_first ? 1 : 2]; }
};

struct GateBiases {
  /// [directions * width]: each gate's input bias plus its hidden bias, unless the latter is in `reset`.
  Tensor projection;
  /// As SweepTensors::reset_bias.
  Tensor reset;
};

/// From ONNX's B in float32 or float64, which may be left out.
GateBiases split_biases(const RecurrentParams& params, std::int64_t size, DType type, const Tensor& biases);

/// Multiplies the sequence by W and adds the bias, which gives SweepTensors::projected. With 8-bit weights,
/// the whole sequence is quantized at once.
Tensor project(const Tensor& sequence, const GateWeights& weights, const Tensor& bias);

/// Runs every direction. Of `inputs`, it reads those from kLengths to kPeepholes. With 8-bit weights, the
/// hidden states of the batch are quantized anew at each step.
void sweep_plainly(const RecurrentParams& params, const Tensor& projected, GateWeights hidden,
                   const Tensor& reset_bias, Inputs inputs, Outputs outputs);

}  // namespace blocq

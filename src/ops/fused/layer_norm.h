#pragma once

#include "ir/op.h"

namespace blocq {

/// A float32 layer norm over the last axis, which the model wrote as separate nodes. The inputs are the data,
/// a scale with one axis, and optionally a bias of the same shape. Unlike in LayerNormalization, data whose
/// last axis is 1 is broadcast to the scale's length, as the model's Mul would.
class FusedLayerNorm final : public Op {
 public:
  explicit FusedLayerNorm(float epsilon);

  std::vector<DType> result_types(InputTypes inputs) const override;
  std::vector<Shape> result_shapes(Inputs inputs) const override;
  Traits traits() const override;
  void run(Inputs inputs, Outputs outputs) const override;

 private:
  OpPtr norm_;
};

}  // namespace blocq

#pragma once

#include "ir/op.h"

namespace blocq {

/// A layer norm over the last axis that a model spells out, in float32. The inputs are the data, a scale with
/// one axis, and optionally a bias of the same shape. As in the Mul that it stands for, and unlike in
/// LayerNormalization, the scale broadcasts a last axis of 1.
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

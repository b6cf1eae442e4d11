#pragma once

#include <optional>

#include "ops/fused/epilogue.h"

namespace blocq {

struct PointwiseParams {
  /// How to dequantize an 8-bit input. Empty for a float32 one.
  std::optional<Quantization> input;
  Epilogue epilogue;
};

/// An epilogue by itself: quantization, dequantization, activations, Add, Mul or a table.
/// The inputs are the data, then the epilogue's operands.
class FusedPointwise final : public Op {
 public:
  explicit FusedPointwise(PointwiseParams params);

  const PointwiseParams& params() const { return params_; }

  std::vector<DType> result_types(InputTypes inputs) const override;
  std::vector<Shape> result_shapes(Inputs inputs) const override;
  ShapeFacts result_facts(const InputFacts& inputs, std::size_t output) const override;
  void run(Inputs inputs, Outputs outputs) const override;

 private:
  PointwiseParams params_;
};

}  // namespace blocq

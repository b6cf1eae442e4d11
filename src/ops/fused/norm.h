#pragma once

#include <cstdint>

#include "ops/fused/pointwise.h"

namespace blocq {

struct NormParams {
  enum class Kind : std::uint8_t {
    Layer,
    /// Divides by the root of the mean square, and takes out no mean.
    Rms,
  };

  Kind kind = Kind::Layer;
  float epsilon = 0;
  /// Computes the float32 values to normalize, for example by a residual Add. Its epilogue must not quantize.
  PointwiseParams before;
  /// Applied after normalizing. Its first steps are the model's scale and bias.
  Epilogue epilogue;
};

/// Normalizes along the last axis. The inputs are the data, the operands of `before`, and those of the
/// epilogue.
class FusedNorm final : public Op {
 public:
  explicit FusedNorm(NormParams params);

  const NormParams& params() const { return params_; }
  std::size_t first_epilogue_operand() const { return 1 + params_.before.epilogue.operand_count(); }
  /// The shape of what is normalized, once `before` has broadcast the data.
  Shape normalized_shape(Inputs inputs) const;
  /// One row. `output` may be `input`.
  void normalize(const float* input, float* output, std::int64_t count) const;

  std::vector<DType> result_types(InputTypes inputs) const override;
  std::vector<Shape> result_shapes(Inputs inputs) const override;
  ShapeFacts result_facts(const InputFacts& inputs, std::size_t output) const override;
  void run(Inputs inputs, Outputs outputs) const override;

 private:
  NormParams params_;
};

}  // namespace blocq

#pragma once

#include <optional>

#include "ops/fused/epilogue.h"
#include "ops/window.h"

namespace blocq {

struct PoolParams {
  enum class Kind : std::uint8_t { Max, Average };

  Kind kind = Kind::Max;
  /// An empty kernel_shape means a global pool.
  Window window;
  bool count_include_pad = false;
  /// How to dequantize an 8-bit input. Empty for a float32 one.
  std::optional<Quantization> input;
  /// Has no operands.
  Epilogue epilogue;

  /// Whether each result is one of the input's bytes, or that byte's entry in the table.
  bool picks_bytes() const {
    return kind == Kind::Max && input && epilogue.steps.empty() && epilogue.output == input;
  }
};

/// Dequantizes [batch, channels, 1 to 3 spatial axes], pools, and applies the epilogue.
class FusedPool final : public Op {
 public:
  explicit FusedPool(PoolParams params);

  const PoolParams& params() const { return params_; }
  /// Takes the whole shape of the data.
  Geometry geometry(const Shape& data) const;

  std::vector<DType> result_types(InputTypes inputs) const override;
  std::vector<Shape> result_shapes(Inputs inputs) const override;
  Traits traits() const override;
  void run(Inputs inputs, Outputs outputs) const override;

 private:
  PoolParams params_;
};

}  // namespace blocq

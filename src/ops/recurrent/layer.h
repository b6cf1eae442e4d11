#pragma once

#include "ops/recurrent/portable.h"

namespace blocq {

/// RNN, GRU, LSTM and DynamicQuantizeLSTM, as a model has them.
class RecurrentLayer final : public Op {
 public:
  /// Besides those of RecurrentInput.
  enum Input : std::uint8_t {
    kInputWeights = 1,
    kHiddenWeights,
    kBiases,
    kInputScales = 8,
    kInputZeroPoints,
    kHiddenScales,
    kHiddenZeroPoints,
  };

  explicit RecurrentLayer(OpReader& reader);

  const RecurrentParams& params() const { return params_; }
  bool is_quantized() const { return quantized_; }
  /// Checks the shapes of W, R, B and their parameters, and gives the hidden size.
  std::int64_t check_weights(Inputs inputs) const;
  /// `which` is kInputWeights or kHiddenWeights.
  GateWeights weights(Inputs inputs, Input which) const;

  std::vector<DType> result_types(InputTypes inputs) const override;
  std::vector<Shape> result_shapes(Inputs inputs) const override;
  void run(Inputs inputs, Outputs outputs) const override;
  Traits traits() const override;

 private:
  RecurrentParams params_;
  bool quantized_;
  std::int64_t hidden_size_;
};

}  // namespace blocq

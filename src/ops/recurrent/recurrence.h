#pragma once

#include "layout/layout.h"
#include "ops/recurrent/params.h"

namespace blocq {

/// What is left of a recurrent layer once a dense layer has projected its input: the walk over time, in
/// float32. It has the layer's attributes and outputs, and `cell` says which layer that was.
///
/// R is packed alike for every CPU, so kernels read the graph's own tensor. If it is int8, the hidden states
/// of the batch are quantized together at each step, as DynamicQuantizeLinear would, and the sums are exact.
class Recurrence final : public Op {
 public:
  /// The inputs besides those of RecurrentInput. Here kSequence is SweepTensors::projected, and kLengths is
  /// int64.
  enum Input : std::uint8_t {
    kWeights = 1,
    /// [directions][width], for int8 weights only, as are the zero points.
    kScales,
    kZeroPoints,
    kResetBias = 8,
  };

  explicit Recurrence(OpReader& reader);
  /// For the layer that `spec` describes.
  static OpPtr of_layer(const OpSpec& spec, Cell cell, std::int64_t size);

  const RecurrentParams& params() const { return params_; }
  RecurrentSizes sizes(const Shape& projected) const { return {params_, projected, size_}; }
  /// The logical axes are D, C and N: directions, depth and width.
  Packing packing(DType type) const;

  std::vector<DType> result_types(InputTypes inputs) const override;
  std::vector<Shape> result_shapes(Inputs inputs) const override;
  ShapeFacts result_facts(const InputFacts& inputs, std::size_t output) const override;
  bool is_contraction() const override { return true; }
  std::int64_t macs(Inputs inputs) const override;
  void run(Inputs inputs, Outputs outputs) const override;

 private:
  RecurrentParams params_;
  std::int64_t size_;
};

}  // namespace blocq

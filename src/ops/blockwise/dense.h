#pragma once

#include "ir/graph.h"
#include "ops/blockwise/format.h"
#include "ops/fused/contraction.h"

namespace blocq {

struct BlockDenseParams {
  BlockFormat format;
  /// Whether each block of each row of the data is rounded to 8 bits, so that the sums are of integers. See
  /// rounding.h. Not with a codebook.
  bool rounds_data = false;
  Epilogue epilogue;
};

/// float32 data [..., C] times a block-quantized weight [N, C] gives [..., N]. The weight input holds its own
/// scales and zero points, so of a contraction's other inputs there are only the bias and the epilogue's.
class FusedBlockDense final : public Contraction {
 public:
  explicit FusedBlockDense(const BlockDenseParams& params);
  const BlockFormat& format() const { return format_; }
  bool rounds_data() const { return rounds_data_; }

  const ContractionParams& common() const override { return common_; }
  OpPtr with(ContractionParams common) const override;
  std::vector<DType> result_types(InputTypes inputs) const override;
  std::vector<Shape> result_shapes(Inputs inputs) const override;
  ShapeFacts result_facts(const InputFacts& inputs, std::size_t output) const override;
  std::int64_t macs(Inputs inputs) const override;
  void run(Inputs inputs, Outputs outputs) const override;

 private:
  BlockFormat format_;
  bool rounds_data_;
  ContractionParams common_;
};

/// For Precision::Fast: sets `rounds_data` on every FusedBlockDense in a region, unless it has a codebook.
void round_block_data(Graph& graph);

}  // namespace blocq

#pragma once

#include "ir/op.h"

namespace blocq {

struct AttentionParams {
  float scale = 1;
};

/// softmax(scale * Q K^T + mask) V in float32, head by head, with no transpose in memory.
/// Q is [batch, queries, heads, size], K [batch, keys, heads, size], V [batch, keys, heads, value size] and
/// the result [batch, queries, heads, value size]; their batch and heads broadcast. The optional fourth
/// input, the mask, and the scores [batch, heads, queries, keys] broadcast to each other.
class FusedAttention final : public Op {
 public:
  explicit FusedAttention(AttentionParams params);

  const AttentionParams& params() const { return params_; }

  std::vector<DType> result_types(InputTypes inputs) const override;
  std::vector<Shape> result_shapes(Inputs inputs) const override;
  bool is_contraction() const override { return true; }
  std::int64_t macs(Inputs inputs) const override;
  ShapeFacts result_facts(const InputFacts& inputs, std::size_t output) const override;
  void run(Inputs inputs, Outputs outputs) const override;

 private:
  AttentionParams params_;
};

}  // namespace blocq

#pragma once

#include "ir/op.h"

namespace blocq {

struct AttentionParams {
  float scale = 1;
};

/// The sizes of one call of FusedAttention, and where its rows lie.
struct AttentionShape {
  /// Strides in elements, which are 0 where a tensor is broadcast.
  struct Rows {
    std::int64_t batch = 0;
    std::int64_t head = 0;
    std::int64_t token = 0;

    std::int64_t at(std::int64_t batch_index, std::int64_t head_index, std::int64_t token_index = 0) const {
      return batch_index * batch + head_index * head + token_index * token;
    }
  };

  /// Takes tensors that the operator has checked, and reads only their shapes.
  AttentionShape(Inputs inputs, const Shape& result);

  std::int64_t batches;
  std::int64_t heads;
  std::int64_t queries;
  std::int64_t keys;
  std::int64_t features;
  std::int64_t value_features;
  Rows query;
  Rows key;
  Rows value;
  Rows output;
  /// Its rows go with the queries.
  Rows mask;
  std::int64_t mask_key_stride = 0;
};

/// softmax(scale * Q K^T + mask) V in float32, head by head, with no transpose in memory.
/// Q is [batch, queries, heads, size], K [batch, keys, heads, size], V [batch, keys, heads, value size] and
/// the result [batch, queries, heads, value size]; their batch and heads broadcast. The optional fourth
/// input, the mask, and the scores [batch, heads, queries, keys] broadcast to each other.
class FusedAttention final : public Op {
 public:
  enum Input : std::uint8_t { kQuery, kKey, kValue, kMask };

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

#pragma once

#include "ir/op.h"

namespace blocq {

/// K or V of ONNX Runtime's MultiHeadAttention, whose rank tells its form, as [batch, heads, tokens,
/// features]. With 4 axes it is that already, and has had its bias. With 3 it is [batch, tokens, heads x
/// features], and gets the optional second input as a bias.
class HeadsFirst final : public Op {
 public:
  explicit HeadsFirst(std::int64_t heads);

  std::int64_t heads() const { return heads_; }

  std::vector<DType> result_types(InputTypes inputs) const override;
  std::vector<Shape> result_shapes(Inputs inputs) const override;
  ShapeFacts result_facts(const InputFacts& inputs, std::size_t output) const override;
  void run(Inputs inputs, Outputs outputs) const override;

 private:
  std::int64_t heads_;
};

}  // namespace blocq

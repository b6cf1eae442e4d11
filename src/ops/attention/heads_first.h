#pragma once

#include "ir/op.h"

namespace blocq {

/// Brings K or V of ONNX Runtime's MultiHeadAttention to [batch, heads, tokens, features]. An input with 4
/// axes has that form and its bias already. One with 3 is [batch, tokens, heads x features], and gets the
/// optional second input as a bias.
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

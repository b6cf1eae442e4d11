#pragma once

#include "ops/blockwise/source.h"

namespace blocq {

/// MatMulNBits or MatMulBnb4. With a constant weight it becomes a FusedBlockDense; its own kernel dequantizes
/// the whole weight in each call.
class BlockQuantizedProduct : public Op {
 public:
  /// Checks the shapes of the inputs that hold the weight, and reads them. The result may share their memory.
  virtual BlockSource weight(Inputs inputs) const = 0;
  /// Whether the model allows the data to be rounded to 8 bits.
  virtual bool allows_rounding() const { return false; }
  /// Whether it sums over the weight's outputs instead of its inputs.
  virtual bool is_transposed() const { return false; }
  /// The position of the bias among the inputs, whether it is given or not.
  static constexpr std::size_t kBiasInput = 5;

  bool is_contraction() const final { return true; }
  std::vector<DType> result_types(InputTypes inputs) const override;
  std::vector<Shape> result_shapes(Inputs inputs) const final;
  ShapeFacts result_facts(const InputFacts& inputs, std::size_t output) const final;
  std::int64_t macs(Inputs inputs) const final;
  void run(Inputs inputs, Outputs outputs) const final;

 protected:
  explicit BlockQuantizedProduct(OpReader& reader);
  virtual void check_weight(Inputs inputs) const = 0;

  std::int64_t outputs_;
  std::int64_t inputs_;
  std::int64_t block_size_;
};

}  // namespace blocq

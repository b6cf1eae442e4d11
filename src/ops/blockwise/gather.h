#pragma once

#include <optional>

#include "ops/blockwise/source.h"

namespace blocq {

/// ONNX Runtime's operator. A constant matrix whose rows are gathered becomes a BlockGather.
class GatherBlockQuantized final : public Op {
 public:
  enum Input : std::uint8_t { kTable, kIndices, kScales, kZeroPoints };

  explicit GatherBlockQuantized(OpReader& reader);
  /// The table as a BlockSource, after checking the shapes. Empty unless it is a matrix that is quantized
  /// along axis 1 and gathered along axis 0.
  std::optional<BlockSource> rows(Inputs inputs) const;

  std::vector<DType> result_types(InputTypes inputs) const override;
  std::vector<Shape> result_shapes(Inputs inputs) const override;
  ShapeFacts result_facts(const InputFacts& inputs, std::size_t output) const override;
  void run(Inputs inputs, Outputs outputs) const override;

 private:
  /// The table's shape in codes, of which a uint8 may hold several. Checks the other inputs' shapes against
  /// it.
  Shape table_shape(Inputs inputs) const;
  int bits_of(const Tensor& table) const { return table.type() == DType::UInt8 ? bits_ : 4; }
  /// A table or its zero points as unsigned codes, a byte each, in `shape`.
  Tensor codes_of(const Tensor& stored, const Shape& shape) const;
  /// float32, in the shape of the scales.
  Tensor zero_points_of(Inputs inputs) const;

  std::int64_t gather_axis_;
  std::int64_t quantize_axis_;
  std::int64_t block_size_;
  int bits_;
};

/// Dequantizes rows of a stored matrix to float32. The inputs are the matrix and the indices. An index that
/// is out of range gives zeros.
class BlockGather final : public Op {
 public:
  explicit BlockGather(const BlockFormat& format);

  std::vector<DType> result_types(InputTypes inputs) const override;
  std::vector<Shape> result_shapes(Inputs inputs) const override;
  ShapeFacts result_facts(const InputFacts& inputs, std::size_t output) const override;
  void run(Inputs inputs, Outputs outputs) const override;

 private:
  BlockFormat format_;
};

}  // namespace blocq

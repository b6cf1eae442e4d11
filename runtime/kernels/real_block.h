#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/function_ref.h"
#include "runtime/kernels/epilogue.h"

namespace blocq {

/// A matrix of bytes or floats. Strides are in elements, and 0 where it broadcasts.
struct MatrixView {
  const void* data = nullptr;
  std::int64_t row_stride = 0;
  /// 0 or 1.
  std::int64_t column_stride = 1;

  MatrixView from(std::int64_t row, std::int64_t column, DType type) const {
    const std::int64_t size = type == DType::Float32 ? sizeof(float) : 1;
    return {static_cast<const std::byte*>(data) + (row * row_stride + column * column_stride) * size,
            row_stride, column_stride};
  }
};

/// Floats that stay in the first-level cache while any epilogue passes over them, one step at a time.
class RealBlock {
 public:
  /// Calls `visit(block, row, column)` for blocks that cover a matrix, to fill and finish each.
  static void cover(std::int64_t rows, std::int64_t columns,
                    FunctionRef<void(RealBlock&, std::int64_t, std::int64_t)> visit);

  /// Dequantizes, or copies floats if there is no quantization.
  void load(const MatrixView& from, const std::optional<Quantization>& quantization);
  /// `operand(i, type)` gives this block's part of the epilogue's operand i.
  void finish(const Epilogue& epilogue, FunctionRef<MatrixView(std::size_t, DType)> operand, void* output,
              std::int64_t output_stride);

  std::int64_t rows = 0;
  std::int64_t columns = 0;
  /// The columns rounded up to whole vectors.
  std::int64_t stride = 0;
  static constexpr std::int64_t kCapacity = 2048;
  alignas(64) std::array<float, kCapacity + kColumnSlack> values;
};

}  // namespace blocq

#pragma once

#include <cstddef>
#include <cstdint>

#include "blocq/tensor.h"

// An epilogue sees a result as a matrix whose rows are pixels or tokens and whose columns are output
// channels.
namespace blocq {

/// Per-column arrays are readable this far past their end, so that vector loads need no mask.
inline constexpr std::int64_t kColumnSlack = 64;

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

/// Turns a raw int32 sum at (row, column) into a real number. The integer part may wrap on the way:
///
///   float(sum + offset_factor * offsets[column] + row_sums[row] * row_factors[column])
///       * (scale * scales[column]) + bias[column]
struct SumScaling {
  const std::int32_t* offsets = nullptr;  ///< May be null.
  std::int32_t offset_factor = 1;
  const std::int32_t* row_factors = nullptr;  ///< Needed only with Tile::row_sums.
  const float* scales = nullptr;
  float scale = 1;
  const float* bias = nullptr;
};

/// A rectangle of the result matrix in memory, before the epilogue.
template <class T>
struct Tile {
  /// The first element. Rows are readable kColumnSlack elements past their end.
  const T* values = nullptr;
  std::int64_t stride = 0;
  std::int64_t first_row = 0;
  std::int64_t rows = 0;
  std::int64_t first_column = 0;
  std::int64_t columns = 0;
  /// The sum of each row's data, for a weight with a zero point. Otherwise null.
  const std::int32_t* row_sums = nullptr;
};

}  // namespace blocq

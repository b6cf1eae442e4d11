#pragma once

#include <cstddef>
#include <cstdint>

// The vector loops of a quantized recurrence.
namespace blocq::own {

/// One row of bytes, in two halves of four bits. Without VNNI a product of whole bytes can saturate, and
/// widening the weights would double what each time step reads.
struct Nibbles {
  const std::uint8_t* low = nullptr;
  const std::uint8_t* high = nullptr;
  /// The row's length, in steps of kStepBytes.
  std::int64_t steps = 0;
};

/// What turns a row's sums of raw codes into real numbers. The arrays have an element for each column.
struct RowScaling {
  float data_scale = 1;
  std::int32_t data_zero_point = 0;
  /// The sum of the row's codes, each less the zero point.
  std::int32_t row_sum = 0;
  const std::int32_t* column_sums = nullptr;
  const std::int8_t* zero_points = nullptr;
  const float* scales = nullptr;
};

struct ByteLoops {
  /// Returns the sum of the codes.
  std::int32_t (*split)(const std::uint8_t* codes, std::int64_t count, std::uint8_t* low, std::uint8_t* high);
  /// Sets the exact sums of one panel of int8 weights.
  void (*multiply)(const Nibbles& row, const std::byte* panel, std::int32_t* sums);
  void (*scale)(const RowScaling& scaling, const std::int32_t* sums, std::int64_t count, float* results);
};

/// For the instruction set that the process uses.
const ByteLoops& byte_loops();

}  // namespace blocq::own

#pragma once

#include <cstdint>
#include <vector>

#include "ops/fused/epilogue.h"
#include "runtime/step/step.h"

// The epilogue for sums in memory. Microkernels apply a Requantization in registers, with the same
// operations. It sees a result as a matrix whose rows are pixels or tokens and whose columns are output
// channels.
namespace blocq {

struct Requantization;

/// Per-column arrays are readable this far past their end, so that vector loads need no mask.
inline constexpr std::int64_t kColumnSlack = 64;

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

/// A contraction's weight scales and bias, one per column, with slack.
class ColumnScales {
 public:
  /// Both must be constants or left out.
  ColumnScales(const StepRequest& request, std::int64_t columns);
  /// Takes the data scale from the call.
  SumScaling scaling(const StepArguments& arguments) const;

 private:
  std::vector<float> scales_;
  std::vector<float> bias_;
};

/// A block of the result matrix, before the epilogue.
template <class T>
struct Tile {
  /// The block's first element. Rows are readable kColumnSlack elements past their end.
  const T* values = nullptr;
  std::int64_t stride = 0;
  std::int64_t first_row = 0;
  std::int64_t rows = 0;
  std::int64_t first_column = 0;
  std::int64_t columns = 0;
  /// One per row of the block, or null.
  const std::int32_t* row_sums = nullptr;
};

/// The whole result matrix and the epilogue's operands. Strides are in elements.
struct Destination {
  void* output = nullptr;
  std::int64_t output_stride = 0;
  /// The column that `output` starts with, where a merged dense has several outputs.
  std::int64_t first_column = 0;
  const void* const* operands = nullptr;
  std::int64_t operand_stride = 0;
};

/// These run on the calling thread.
void finish_sums(const Epilogue& epilogue, const SumScaling& scaling, const Tile<std::int32_t>& tile,
                 const Destination& destination);
void finish_reals(const Epilogue& epilogue, const Tile<float>& tile, const Destination& destination);
/// finish_sums() in one pass, for an epilogue that has this form.
void requantize_sums(const Requantization& form, const std::optional<LookupTable>& table,
                     const SumScaling& scaling, const Tile<std::int32_t>& tile,
                     const Destination& destination);
/// For an integer result: writes the corrected int32 sums, and ignores scales and bias.
void store_sums(const SumScaling& scaling, const Tile<std::int32_t>& tile, const Destination& destination);

/// `output` may be `input`.
void look_up(const LookupTable& table, const std::uint8_t* input, std::uint8_t* output, std::int64_t count);
/// In place, for rows that are `stride` bytes apart.
void look_up_rows(const LookupTable& table, std::uint8_t* bytes, std::int64_t stride, std::int64_t rows,
                  std::int64_t columns);

}  // namespace blocq

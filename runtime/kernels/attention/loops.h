#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "ops/attention/sequence.h"
#include "runtime/micro/gemm_block.h"

// The vector loops of attention. Its matrices have one query in each column, so a vector's lanes are queries:
// the softmax needs no sum across lanes, and the order of its sums does not depend on the vector's width.
namespace blocq::own::attention {

/// Rows of `width` elements, aligned to a cache line. The width is a multiple of kPanelColumns.
struct Columns {
  float* values = nullptr;
  std::int64_t rows = 0;
  std::int64_t width = 0;
};

/// The type in which an operand is held. Quantized values may be held as floats or int16, less their zero
/// point.
struct Encoding {
  enum class Type : std::uint8_t { Float32, Int16, UInt8, Int8 };

  Type type = Type::Float32;
  /// Only for the 8-bit types.
  std::int32_t zero_point = 0;

  std::int64_t bytes() const { return type == Type::Float32 ? 4 : type == Type::Int16 ? 2 : 1; }
};

/// Copies rows into another encoding. Strides are in elements.
struct Conversion {
  const void* input = nullptr;
  std::int64_t input_stride = 0;
  /// Not Int16.
  Encoding from;
  /// Needed from floats to integers.
  std::optional<StepRounding> rounding;
  void* output = nullptr;
  std::int64_t output_stride = 0;
  Encoding to;
  std::int64_t rows = 0;
  std::int64_t count = 0;
};

/// result[r][q] = sum over k of left[r * row_stride + k * depth_stride] * right[k][q], in the order of k.
struct FloatProduct {
  const float* left = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t depth_stride = 0;
  Columns right;
  /// May be wider than `right`, and then keeps its other columns.
  Columns result;
  /// If not null, the old result times these, one for each column, is added.
  const float* old_factors = nullptr;
};

/// What must be subtracted from raw int32 sums because of zero points: rows[r] + columns[c].
struct Excess {
  const std::int32_t* rows = nullptr;
  const std::int32_t* columns = nullptr;
};

/// A mask with a row for each key: of floats to add, or of bytes that choose.
struct MaskTile {
  const void* values = nullptr;
  /// In elements.
  std::int64_t row_stride = 0;
  /// Whether a row has one element for each column, and not one for all.
  bool per_column = false;
  ScoreStep step;
};

/// The running softmax, with one element for each column.
struct Softmax {
  float exponent_factor = 1;
  float* largest = nullptr;
  float* total = nullptr;
  /// Set to what the terms of earlier tiles must be multiplied by.
  float* correction = nullptr;
};

/// Turns a tile's terms into rounded weights, once the softmax has seen all keys.
struct WeightRounding {
  Softmax softmax;
  /// What `softmax.largest` was after this tile.
  const float* largest_then = nullptr;
  std::span<const StepRounding> roundings;
  /// Floats stay in place. Int16 and Int8 go to panels, whose last step is padded with zero weights.
  Encoding to;
  std::byte* panels = nullptr;
  std::int64_t panel_stride = 0;
};

inline constexpr std::int64_t kFewColumns = 4;

struct Loops {
  void (*convert)(const Conversion& conversion);
  void (*multiply)(const FloatProduct& product);
  /// As `multiply`, bit for bit, but only for the first `columns`, up to kFewColumns. It need not write the
  /// others.
  void (*multiply_few)(const FloatProduct& product, std::int64_t columns);
  /// How many columns `multiply` takes at a time.
  std::int64_t tile_columns;
  /// Microkernel::multiply for Arithmetic::Widened and one run, on CPUs that have no microkernel.
  void (*multiply_widened)(Arithmetic arithmetic, const GemmBlock& block);
  /// Scales, masks and rounds in place. With `excess`, the input is raw int32 sums. `mask` is null unless the
  /// stage has one.
  void (*apply_stage)(const Columns& columns, const ScoreStage& stage, const Excess* excess,
                      const MaskTile* mask);
  /// Sets the first `hidden_in_first_row + r` columns of row r to minus infinity.
  void (*hide_future)(const Columns& scores, std::int64_t hidden_in_first_row);
  /// Turns a tile's scores into terms, and adds them to the softmax.
  void (*exponentiate)(const Columns& scores, const Softmax& softmax);
  void (*round_weights)(const Columns& terms, const WeightRounding& rounding);
  /// Multiplies each column by its factor. A factor of zero gives zeros even for NaN.
  void (*scale_columns)(const Columns& columns, const float* factors);
  /// `count` is a multiple of kPanelColumns.
  void (*add_sums)(const std::int32_t* addends, std::int32_t* sums, std::int64_t count);
};

/// For the instruction set that the process uses.
const Loops& vector_loops();

}  // namespace blocq::own::attention

#pragma once

#include <cstdint>

// Products with packed float weights: the loops of a 1-D conv, and of a recurrence, which has one tap.
namespace blocq::own::float_panels {

/// Weights come in panels of this many outputs, each [tap][input][output].
inline constexpr std::int64_t kPanel = 16;

/// A product for evenly spaced pixels of the result, which all use the same taps. Strides count floats.
struct Product {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  /// May be 0, which leaves only the bias.
  std::int64_t taps = 0;
  /// The terms of a sum for each tap: the input's channels, or 1 if depthwise.
  std::int64_t depth = 0;

  /// What the first tap reads for the first row, and for the first column if depthwise.
  const float* data = nullptr;
  std::int64_t data_row_stride = 0;
  std::int64_t data_tap_stride = 0;

  /// The first tap of the first panel.
  const float* weights = nullptr;
  std::int64_t weights_tap_stride = 0;
  std::int64_t panel_stride = 0;

  /// These two have room for whole panels. Only a dense product may leave out the bias.
  const float* bias = nullptr;
  float* sums = nullptr;
  std::int64_t sums_stride = 0;
};

/// Both add a sum's terms tap by tap and input by input, then the bias, whatever the width of the vectors.
void multiply_dense(const Product& product);
void multiply_depthwise(const Product& product);

}  // namespace blocq::own::float_panels

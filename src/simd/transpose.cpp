#include "simd/transpose.h"

#include <algorithm>
#include <array>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/transpose.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace blocq::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// A square of as many rows as a vector has lanes. Each round of interleaving moves one bit of the row index
/// into the column index.
template <class Tag, class T>
HWY_INLINE void transpose_square(Tag tag, const T* input, std::int64_t input_stride, T* output,
                                 std::int64_t output_stride) {
  constexpr int kSide = hn::MaxLanes(Tag());
  std::array<hn::Vec<Tag>, kSide> rows;
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) rows[i] = hn::LoadU(tag, input + i * input_stride);
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
    const auto before = rows;
#pragma GCC unroll 8
    for (int i = 0; i < kSide / 2; ++i) {
      rows[2 * i] = hn::InterleaveWholeLower(tag, before[i], before[i + kSide / 2]);
      rows[2 * i + 1] = hn::InterleaveWholeUpper(tag, before[i], before[i + kSide / 2]);
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) hn::StoreU(rows[i], tag, output + i * output_stride);
}

template <class T>
void gather(const T* input, std::int64_t input_step, T* output, std::int64_t output_step,
            std::int64_t count) {
#pragma GCC unroll 4
  for (std::int64_t i = 0; i < count; ++i)
    std::memcpy(output + i * output_step, input + i * input_step, sizeof(T));
}

template <class T>
void transpose_as(std::int64_t rows, std::int64_t columns, const void* from, std::int64_t input_stride,
                  void* to, std::int64_t output_stride) {
  using Tag = hn::CappedTag<T, 16>;
  constexpr std::int64_t kSide = hn::MaxLanes(Tag());
  const auto* input = static_cast<const T*>(from);
  auto* output = static_cast<T*>(to);
  if (rows < kSide && rows <= columns) {
    for (std::int64_t r = 0; r < rows; ++r)
      gather(input + r * input_stride, 1, output + r, output_stride, columns);
    return;
  }
  if (columns < kSide) {
    for (std::int64_t c = 0; c < columns; ++c)
      gather(input + c, input_stride, output + c * output_stride, 1, rows);
    return;
  }
  // A band of rows fills whole cache lines of the output. The last squares overlap their neighbours.
  constexpr std::int64_t kBand = 64;
  for (std::int64_t band = 0; band < rows; band += kBand) {
    for (std::int64_t column = 0; column < columns; column += kSide) {
      const std::int64_t c = std::min(column, columns - kSide);
      for (std::int64_t row = band; row < std::min(rows, band + kBand); row += kSide) {
        const std::int64_t r = std::min(row, rows - kSide);
        transpose_square(Tag(), input + r * input_stride + c, input_stride, output + c * output_stride + r,
                         output_stride);
      }
    }
  }
}

void transpose_matrix(std::size_t element_bytes, std::int64_t rows, std::int64_t columns, const void* input,
                      std::int64_t input_stride, void* output, std::int64_t output_stride) {
  const auto kernel = element_bytes == 1   ? transpose_as<std::uint8_t>
                      : element_bytes == 2 ? transpose_as<std::uint16_t>
                      : element_bytes == 4 ? transpose_as<std::uint32_t>
                                           : transpose_as<std::uint64_t>;
  kernel(rows, columns, input, input_stride, output, output_stride);
}

}  // namespace
}  // namespace blocq::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace blocq::simd {

HWY_EXPORT(transpose_matrix);

void transpose(std::size_t element_bytes, std::int64_t rows, std::int64_t columns, const void* input,
               std::int64_t input_stride, void* output, std::int64_t output_stride) {
  HWY_DYNAMIC_DISPATCH(transpose_matrix)(element_bytes, rows, columns, input, input_stride, output,
                                         output_stride);
}

}  // namespace blocq::simd
#endif

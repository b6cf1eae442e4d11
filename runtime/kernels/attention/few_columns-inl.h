// Attention's float products for a few queries, as when a decoder attends to an encoder. A vector's lanes are
// rows of the result here, not queries, but each sum keeps the order of `multiply`. Included once per
// instruction set.
#if defined(BLOCQ_ATTENTION_FEW_COLUMNS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BLOCQ_ATTENTION_FEW_COLUMNS_INL_H
#undef BLOCQ_ATTENTION_FEW_COLUMNS_INL_H
#else
#define BLOCQ_ATTENTION_FEW_COLUMNS_INL_H
#endif

#include "runtime/kernels/attention/products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE::attention {

/// Memory bounds these loops, so wider vectors would gain nothing.
inline constexpr hn::CappedTag<float, 8> kRowTag;
inline constexpr int kRowLanes = hn::MaxLanes(kRowTag);
inline constexpr std::int64_t kLineFloats = kCacheLine / sizeof(float);
using Rows = hn::Vec<decltype(kRowTag)>;

/// The sums of some vectors of rows in each of a few columns.
template <int kVectors, int kColumns>
struct ColumnSums {
  HWY_INLINE ColumnSums() {
    HWY_UNROLL(16)
    for (Rows& sum : sums) sum = hn::Zero(kRowTag);
  }

  HWY_INLINE void add(int vector, Rows left, const float* right) {
    HWY_UNROLL(4)
    for (int c = 0; c < kColumns; ++c) {
      Rows& sum = sums[vector * kColumns + c];
      sum = hn::MulAdd(left, hn::Set(kRowTag, right[c]), sum);
    }
  }

  HWY_INLINE void store(const FloatProduct& product, std::int64_t first_row) const {
    const std::int64_t width = product.result.width;
    const hn::RebindToSigned<decltype(kRowTag)> indices;
    const auto places = hn::Iota(indices, 0) * hn::Set(indices, static_cast<std::int32_t>(width));
    HWY_UNROLL(16)
    for (int i = 0; i < kVectors * kColumns; ++i) {
      float* column = product.result.values + (first_row + i / kColumns * kRowLanes) * width + i % kColumns;
      Rows sum = sums[i];
      if (const float* factors = product.old_factors)
        sum = hn::MulAdd(hn::GatherIndex(kRowTag, column, places), hn::Set(kRowTag, factors[i % kColumns]),
                         sum);
      hn::ScatterIndex(sum, kRowTag, column, places);
    }
  }

  Rows sums[kVectors * kColumns];
};

/// Four elements of a row, and of the row that is four below it if a vector has room.
template <class Tag>
HWY_INLINE Rows load_fours(Tag tag, const float* row, std::int64_t row_stride) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return hn::LoadU(tag, row);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, hn::LoadU(half, row + 4 * row_stride), hn::LoadU(half, row));
  }
}

/// For a `left` whose rows are contiguous, as K's are. It transposes squares of four.
template <int kVectors, int kColumns>
void multiply_transposing(const FloatProduct& __restrict product, std::int64_t first_row) {
  const std::int64_t stride = product.row_stride;
  const std::int64_t width = product.right.width;
  ColumnSums<kVectors, kColumns> sums;
  // Prefetches the same rows of the next tile, in address order, which memory serves fastest.
  const float* upcoming = product.left + (product.result.rows + first_row) * stride;
  for (std::int64_t k = 0; k < product.right.rows; k += 4) {
    const float* right = product.right.values + k * width;
    HWY_UNROLL(3)
    for (int v = 0; v < kVectors; ++v) {
      const float* left = product.left + (first_row + v * kRowLanes) * stride + k;
      HWY_UNROLL(2)
      for (int i = 0; i < 4 * kRowLanes; i += kLineFloats) __builtin_prefetch(upcoming + i, 0, 2);
      upcoming += 4 * kRowLanes;
      const auto row = [&](int i) HWY_ATTR { return load_fours(kRowTag, left + i * stride, stride); };
      const Rows even_low = hn::InterleaveLower(kRowTag, row(0), row(2));
      const Rows odd_low = hn::InterleaveLower(kRowTag, row(1), row(3));
      const Rows even_high = hn::InterleaveUpper(kRowTag, row(0), row(2));
      const Rows odd_high = hn::InterleaveUpper(kRowTag, row(1), row(3));
      sums.add(v, hn::InterleaveLower(kRowTag, even_low, odd_low), right);
      sums.add(v, hn::InterleaveUpper(kRowTag, even_low, odd_low), right + width);
      sums.add(v, hn::InterleaveLower(kRowTag, even_high, odd_high), right + 2 * width);
      sums.add(v, hn::InterleaveUpper(kRowTag, even_high, odd_high), right + 3 * width);
    }
  }
  sums.store(product, first_row);
}

/// For a `left` whose columns are contiguous, as those of V transposed are.
template <int kVectors, int kColumns>
void multiply_directly(const FloatProduct& __restrict product, std::int64_t first_row) {
  const std::int64_t depth = product.right.rows;
  ColumnSums<kVectors, kColumns> sums;
  for (std::int64_t k = 0; k < depth; ++k) {
    const float* left = product.left + first_row + k * product.depth_stride;
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) {
      if (v * kRowLanes % kLineFloats == 0)
        __builtin_prefetch(left + depth * product.depth_stride + v * kRowLanes, 0, 2);
      sums.add(v, hn::LoadU(kRowTag, left + v * kRowLanes), product.right.values + k * product.right.width);
    }
  }
  sums.store(product, first_row);
}

/// The loops take enough vectors at once to hide the latency of an addition.
template <int kColumns>
void multiply_columns(const FloatProduct& product) {
  constexpr int kTransposed = kColumns <= 2 ? 3 : 1;
  constexpr int kDirect = 8 / kColumns;
  const std::int64_t rows = product.result.rows;
  if (product.row_stride == 1 && rows % kRowLanes == 0) {
    std::int64_t row = 0;
    for (; row + kDirect * kRowLanes <= rows; row += kDirect * kRowLanes)
      multiply_directly<kDirect, kColumns>(product, row);
    for (; row < rows; row += kRowLanes) multiply_directly<1, kColumns>(product, row);
  } else if (product.depth_stride == 1 && product.right.rows % 4 == 0 && rows >= kTransposed * kRowLanes &&
             !product.old_factors) {
    // The last rows may be computed twice.
    for (std::int64_t row = 0; row < rows; row += kTransposed * kRowLanes)
      multiply_transposing<kTransposed, kColumns>(product, std::min(row, rows - kTransposed * kRowLanes));
  } else {
    multiply(product);
  }
}

inline void multiply_few(const FloatProduct& product, std::int64_t columns) {
  static constexpr std::array kByColumns = {multiply_columns<1>, multiply_columns<2>, multiply_columns<3>,
                                            multiply_columns<4>};
  static_assert(kByColumns.size() == own::attention::kFewColumns);
  kByColumns[columns - 1](product);
}

}  // namespace blocq::HWY_NAMESPACE::attention
HWY_AFTER_NAMESPACE();

#endif

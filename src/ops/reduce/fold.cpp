#include "ops/reduce/fold.h"

#include <algorithm>

#include "base/memory.h"
#include "ops/support/integer_list.h"
#include "ops/support/numbers.h"
#include "ops/support/walk.h"
#include "simd/elementwise.h"
#include "simd/rows.h"

namespace blocq {
namespace {

/// How many results are worked on together, and how many terms are combined before joining the total. The
/// second keeps long float32 sums accurate.
constexpr std::int64_t kBlock = 256;

template <class T>
class Folder {
 public:
  explicit Folder(Fold fold) : fold_(fold) {}

  T identity() const {
    using Limits = std::numeric_limits<T>;
    if (fold_ == Fold::Min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
    if (fold_ == Fold::Max) return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    return fold_ == Fold::Product ? 1 : 0;
  }

  T term(T x) const {
    if (fold_ == Fold::SumOfSquares) return Times()(x, x);
    return fold_ == Fold::SumOfMagnitudes && std::signbit(x) ? Minus()(T{0}, x) : x;
  }

  T combine(T a, T b) const {
    if (fold_ == Fold::Min) return Smaller()(a, b);
    if (fold_ == Fold::Max) return Larger()(a, b);
    return fold_ == Fold::Product ? Times()(a, b) : Plus()(a, b);
  }

  /// totals[i] = combine(totals[i], values[i]).
  void combine_rows(T* totals, const T* values, std::int64_t count) const {
    if constexpr (std::is_same_v<T, float>) {
      simd::binary(vector_function(), totals, 1, values, 1, totals, count);
    } else {
      for (std::int64_t i = 0; i < count; ++i) totals[i] = combine(totals[i], values[i]);
    }
  }

  /// Applies term() to at most kBlock values. Returns `buffer`, or `values` if the terms are the values
  /// themselves.
  const T* terms(const T* values, std::int64_t count, T* buffer) const {
    if (fold_ != Fold::SumOfSquares && fold_ != Fold::SumOfMagnitudes) return values;
    if constexpr (std::is_same_v<T, float>) {
      if (fold_ == Fold::SumOfSquares) simd::binary(simd::Binary::Mul, values, 1, values, 1, buffer, count);
      if (fold_ == Fold::SumOfMagnitudes) simd::unary(simd::Unary::Abs, values, buffer, count);
    } else {
      for (std::int64_t i = 0; i < count; ++i) buffer[i] = term(values[i]);
    }
    return buffer;
  }

  /// Reduces each of `rows` rows, which start `stride` apart.
  void of_rows(const T* values, std::int64_t rows, std::int64_t stride, std::int64_t count,
               T* results) const {
    if constexpr (std::is_same_v<T, float>) {
      if (fold_ == Fold::Sum || fold_ == Fold::Min || fold_ == Fold::Max) {
        return simd::reduce_rows(vector_function(), values, rows, stride, count, results);
      }
    }
    for (std::int64_t i = 0; i < rows; ++i) results[i] = of_row(values + i * stride, count);
  }

 private:
  simd::Binary vector_function() const {
    if (fold_ == Fold::Min) return simd::Binary::Min;
    if (fold_ == Fold::Max) return simd::Binary::Max;
    return fold_ == Fold::Product ? simd::Binary::Mul : simd::Binary::Add;
  }

  T of_row(const T* values, std::int64_t count) const {
    if constexpr (std::is_same_v<T, float>) {
      if (fold_ == Fold::SumOfSquares) return simd::dot(values, values, count);
      if (fold_ == Fold::SumOfMagnitudes) return sum_of_terms(values, count);
    }
    T total = identity();
    for (std::int64_t i = 0; i < count; ++i) total = combine(total, term(values[i]));
    return total;
  }

  float sum_of_terms(const float* values, std::int64_t count) const {
    std::array<float, kBlock> buffer;
    double total = 0;
    for (std::int64_t i = 0; i < count; i += kBlock) {
      const std::int64_t size = std::min(kBlock, count - i);
      total += simd::sum(terms(values + i, size, buffer.data()), size);
    }
    return static_cast<float>(total);
  }

  Fold fold_;
};

/// One result, where the input's last axis is among those reduced.
template <class T>
T fold_rows(const Folder<T>& folder, const T* input, const Walk& reduced) {
  T total = folder.identity();
  const std::int64_t block = kBlock * reduced.axes()[0].size;
  for (std::int64_t begin = 0; begin < reduced.size(); begin += block) {
    T part = folder.identity();
    reduced.for_each_run(begin, std::min(reduced.size(), begin + block), [&](const Walk::Run& run) {
      T row = 0;
      folder.of_rows(input + run.offsets[0], 1, 0, run.count, &row);
      part = folder.combine(part, row);
    });
    total = folder.combine(total, part);
  }
  return total;
}

/// At most kBlock adjacent results, where the input's last axis is kept.
template <class T>
void fold_columns(const Folder<T>& folder, const T* input, const Walk& reduced, T* output,
                  std::int64_t count) {
  std::array<T, kBlock> part;
  std::array<T, kBlock> buffer;
  std::fill_n(output, count, folder.identity());
  for (std::int64_t begin = 0; begin < reduced.size(); begin += kBlock) {
    std::fill_n(part.data(), count, folder.identity());
    reduced.for_each_run(begin, std::min(reduced.size(), begin + kBlock), [&](const Walk::Run& run) {
      for (std::int64_t i = 0; i < run.count; ++i) {
        const T* row = input + run.offsets[0] + i * reduced.steps()[0];
        folder.combine_rows(part.data(), folder.terms(row, count, buffer.data()), count);
      }
    });
    folder.combine_rows(output, part.data(), count);
  }
}

/// A walk over only those axes whose bits are set in `axes`.
Walk walk_over(const Tensor& input, std::uint64_t axes) {
  PerAxis sizes{};
  for (std::int64_t axis = 0; axis < input.rank(); ++axis)
    sizes[axis] = has_axis(axes, axis) ? input.shape()[axis] : 1;
  return {std::span(sizes).first(input.rank()), {strides_of(input.shape())}};
}

}  // namespace

void fold_axes(Fold fold, const Tensor& input, std::uint64_t axes, Tensor& output) {
  const Walk reduced = walk_over(input, axes);
  const Walk kept = walk_over(input, ~axes);
  const std::int64_t step = kept.steps()[0];
  with_widened_type(input.type(), [&]<class T>(T) {
    const Folder<T> folder(fold);
    kept.in_parallel(divide_up(kElementGrain, reduced.size()), [&](const Walk::Run& run) {
      const T* first = input.data<T>() + run.offsets[0];
      T* results = output.data<T>() + run.index;
      if (step == 1) {
        for (std::int64_t i = 0; i < run.count; i += kBlock) {
          fold_columns(folder, first + i, reduced, results + i, std::min(kBlock, run.count - i));
        }
      } else if (reduced.axes().size() == 1) {
        folder.of_rows(first, run.count, step, reduced.size(), results);
      } else {
        for (std::int64_t i = 0; i < run.count; ++i)
          results[i] = fold_rows(folder, first + i * step, reduced);
      }
    });
  });
}

}  // namespace blocq

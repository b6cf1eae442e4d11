#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/limits.h"
#include "blocq/tensor.h"

namespace blocq {

/// One number per axis, off the heap. A kernel may view each axis of a tensor as two.
using PerAxis = std::array<std::int64_t, 2 * limits::kMaxRank>;

/// The product of the dimensions in [begin, end).
std::int64_t size_between(const Shape& shape, std::int64_t begin, std::int64_t end);

/// A tensor seen as [outer, size, inner] around one axis.
struct AxisView {
  std::int64_t outer;
  std::int64_t size;
  std::int64_t inner;

  /// Where one of the outer x inner lines along the axis starts.
  std::int64_t line_start(std::int64_t line) const { return line / inner * size * inner + line % inner; }
};
/// `axis` may be negative.
AxisView view_around(const Shape& shape, std::int64_t axis);

/// 0, 1, ..., rank - 1.
std::vector<std::int64_t> axes_in_order(std::int64_t rank);

/// Row-major, in elements.
PerAxis strides_of(const Shape& shape);

/// By NumPy's rules.
Shape broadcast_shapes(const Shape& a, const Shape& b);
/// Whether `shape` broadcasts to `target` without changing it.
bool broadcasts_to(const Shape& shape, const Shape& target);
/// Strides that read a tensor of `shape` as if it were broadcast to `rank` axes: 0 where it is repeated.
PerAxis broadcast_strides(const Shape& shape, std::int64_t rank);
/// Where element `index` of a row-major tensor of `shape` lies under other strides.
std::int64_t offset_of(std::int64_t index, const Shape& shape, const PerAxis& strides);

}  // namespace blocq

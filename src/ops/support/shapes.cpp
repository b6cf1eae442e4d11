#include "ops/support/shapes.h"

#include <algorithm>
#include <numeric>

#include "ops/support/checks.h"

namespace blocq {

std::int64_t size_between(const Shape& shape, std::int64_t begin, std::int64_t end) {
  std::int64_t size = 1;
  for (std::int64_t axis = begin; axis < end; ++axis) size *= shape[axis];
  return size;
}

AxisView view_around(const Shape& shape, std::int64_t axis) {
  const std::int64_t rank = std::ssize(shape);
  axis = normalize_axis(axis, rank);
  return {size_between(shape, 0, axis), shape[axis], size_between(shape, axis + 1, rank)};
}

std::vector<std::int64_t> axes_in_order(std::int64_t rank) {
  std::vector<std::int64_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

PerAxis strides_of(const Shape& shape) {
  PerAxis strides{};
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides.at(axis) = stride;
    stride *= shape[axis];
  }
  return strides;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  const std::size_t skipped = result.size() - shorter.size();
  for (std::size_t axis = 0; axis < shorter.size(); ++axis) {
    std::int64_t& size = result[skipped + axis];
    if (size == 1) size = shorter[axis];
    if (shorter[axis] != size && shorter[axis] != 1) fail("shapes ", a, " and ", b, " do not broadcast");
  }
  return result;
}

bool broadcasts_to(const Shape& shape, const Shape& target) {
  return shape.size() <= target.size() &&
         std::equal(shape.rbegin(), shape.rend(), target.rbegin(),
                    [](std::int64_t size, std::int64_t wanted) { return size == wanted || size == 1; });
}

PerAxis broadcast_strides(const Shape& shape, std::int64_t rank) {
  PerAxis strides{};
  std::int64_t stride = 1;
  for (auto size = shape.rbegin(); size != shape.rend(); ++size) {
    strides.at(--rank) = *size == 1 ? 0 : stride;
    stride *= *size;
  }
  return strides;
}

std::int64_t offset_of(std::int64_t index, const Shape& shape, const PerAxis& strides) {
  std::int64_t offset = 0;
  for (std::size_t axis = shape.size(); axis-- > 0 && index > 0;) {
    offset += index % shape[axis] * strides[axis];
    index /= shape[axis];
  }
  return offset;
}

}  // namespace blocq

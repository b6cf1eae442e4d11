#include "ops/support/walk.h"

#include <algorithm>

#include "base/parallel.h"

namespace blocq {
namespace {

void advance(Walk::Offsets& offsets, const Walk::Axis& axis, std::int64_t distance) {
  for (std::size_t i = 0; i < offsets.size(); ++i) offsets[i] += distance * axis.steps[i];
}

bool continues(const Walk::Axis& inner, const Walk::Axis& outer) {
  Walk::Offsets end{};
  advance(end, inner, inner.size);
  return end == outer.steps;
}

}  // namespace

Walk::Walk(std::span<const std::int64_t> sizes, std::initializer_list<PerAxis> strides) {
  for (std::size_t position = sizes.size(); position-- > 0;) {
    if (sizes[position] == 1) continue;
    Axis axis{sizes[position], {}};
    std::ranges::transform(strides, axis.steps.begin(),
                           [&](const PerAxis& array) { return array[position]; });
    size_ *= axis.size;
    if (rank_ > 0 && continues(axes_[rank_ - 1], axis)) {
      axes_[rank_ - 1].size *= axis.size;
    } else {
      axes_[rank_++] = axis;
    }
  }
  if (rank_ == 0) axes_[rank_++] = {1, {}};
}

Walk::Axis Walk::take_axis(std::size_t position) {
  const Axis taken = axes_[position];
  std::copy(axes_.begin() + position + 1, axes_.begin() + rank_, axes_.begin() + position);
  if (--rank_ == 0) axes_[rank_++] = {1, {}};
  size_ = 1;
  for (const Axis& axis : axes()) size_ *= axis.size;
  return taken;
}

void Walk::for_each_run(std::int64_t begin, std::int64_t end, FunctionRef<void(const Run&)> body) const {
  if (begin >= end) return;
  PerAxis position;
  Run run{begin, 0, {}};
  std::int64_t rest = begin;
  for (std::size_t axis = 0; axis < rank_; ++axis) {
    position[axis] = rest % axes_[axis].size;
    rest /= axes_[axis].size;
    advance(run.offsets, axes_[axis], position[axis]);
  }
  std::int64_t column = begin % axes_[0].size;
  while (run.index < end) {
    run.count = std::min(axes_[0].size - column, end - run.index);
    body(run);
    run.index += run.count;
    if (column != 0) advance(run.offsets, axes_[0], -column);
    column = 0;
    for (std::size_t axis = 1; axis < rank_; ++axis) {
      advance(run.offsets, axes_[axis], 1);
      if (++position[axis] < axes_[axis].size) break;
      advance(run.offsets, axes_[axis], -axes_[axis].size);
      position[axis] = 0;
    }
  }
}

void Walk::in_parallel(std::int64_t grain, FunctionRef<void(const Run&)> body) const {
  parallel_for(size_, grain, [&](std::int64_t begin, std::int64_t end) { for_each_run(begin, end, body); });
}

}  // namespace blocq

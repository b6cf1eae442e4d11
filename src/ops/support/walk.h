#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>

#include "base/function_ref.h"
#include "ops/support/grain.h"
#include "ops/support/shapes.h"

namespace blocq {

/// A row-major pass over an index space that follows several strided arrays at once. Axes that can be
/// walked as one are merged, so that rows are as long as possible.
class Walk {
 public:
  static constexpr std::size_t kMaxArrays = 3;
  /// One number per array, in elements.
  using Offsets = std::array<std::int64_t, kMaxArrays>;

  struct Axis {
    std::int64_t size;
    Offsets steps;
  };

  /// Part of a row: where it starts in the index space and in each array.
  struct Run {
    std::int64_t index;
    std::int64_t count;
    Offsets offsets;
  };

  Walk(std::span<const std::int64_t> sizes, std::initializer_list<PerAxis> strides);

  std::int64_t size() const { return size_; }
  /// Innermost first. There is always at least one.
  std::span<const Axis> axes() const { return {axes_.data(), rank_}; }
  /// The strides along a row.
  const Offsets& steps() const { return axes_[0].steps; }
  /// Removes one of axes() from the walk and returns it, for the caller to loop over.
  Axis take_axis(std::size_t position);

  /// Covers the indices in [begin, end).
  void for_each_run(std::int64_t begin, std::int64_t end, FunctionRef<void(const Run&)> body) const;
  /// Covers all indices, with at least `grain` to a thread.
  void in_parallel(std::int64_t grain, FunctionRef<void(const Run&)> body) const;

 private:
  std::array<Axis, PerAxis().size()> axes_;
  std::size_t rank_ = 0;
  std::int64_t size_ = 1;
};

}  // namespace blocq

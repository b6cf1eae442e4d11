#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "base/parallel.h"
#include "base/text.h"
#include "layout/layout.h"

namespace blocq {
namespace {

using Offsets = std::vector<std::int64_t>;

/// Inner axes are merged into rows up to this length, so that finding a row's start costs little beside
/// copying it.
constexpr std::size_t kLongRow = 8192;
constexpr std::int64_t kGrainBytes = 1 << 15;

/// Where the elements of a row-major tensor lie in another tensor, as rows of equally long contiguous runs.
class Placement {
 public:
  /// Takes one list of element offsets per axis, none of them empty.
  Placement(std::vector<Offsets> axes, std::size_t element_bytes)
      : outer_(std::move(axes)), element_bytes_(static_cast<std::int64_t>(element_bytes)) {
    Offsets row = {0};
    for (; !outer_.empty() && (row.size() == 1 || row.size() * outer_.back().size() <= kLongRow);
         outer_.pop_back()) {
      Offsets merged;
      for (const std::int64_t start : outer_.back()) {
        for (const std::int64_t offset : row) merged.push_back(start + offset);
      }
      row = std::move(merged);
    }
    const std::size_t run = common_run(row);
    for (std::size_t i = 0; i < row.size(); i += run) {
      runs_.push_back({row[i] * element_bytes_, static_cast<std::int64_t>(i) * element_bytes_});
    }
    // Visit the packed tensor in order and jump about in the row-major row instead, which fits the
    // first-level cache.
    if (!std::ranges::is_sorted(row)) std::ranges::stable_sort(runs_, {}, &Run::placed);
    run_bytes_ = static_cast<std::int64_t>(run) * element_bytes_;
  }

  /// Copies into the row-major tensor if `kGather`, and out of it otherwise.
  template <bool kGather>
  void copy(const Tensor& from, Tensor& to) const {
    std::int64_t rows = 1;
    for (const Offsets& axis : outer_) rows *= std::ssize(axis);
    const std::int64_t row_bytes = std::ssize(runs_) * run_bytes_;
    parallel_for(rows, kGrainBytes / row_bytes, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t row = begin; row < end; ++row) {
        const std::int64_t placed = row_start(row);
        copy_row<kGather>(from.data<std::byte>() + (kGather ? placed : row * row_bytes),
                          to.data<std::byte>() + (kGather ? row * row_bytes : placed));
      }
    });
  }

 private:
  /// In bytes from the start of the row, in either tensor.
  struct Run {
    std::int64_t placed;
    std::int64_t row_major;
  };

  static std::size_t common_run(const Offsets& row) {
    std::size_t run = row.size();
    for (std::size_t i = 1; i < row.size() && run > 1; ++i) {
      if (row[i] != row[i - 1] + 1) run = std::gcd(run, i);
    }
    return run;
  }

  std::int64_t row_start(std::int64_t row) const {
    std::int64_t start = 0;
    for (auto axis = outer_.rbegin(); axis != outer_.rend(); ++axis) {
      start += (*axis)[row % std::ssize(*axis)];
      row /= std::ssize(*axis);
    }
    return start * element_bytes_;
  }

  template <bool kGather>
  void copy_row(const std::byte* from, std::byte* to) const {
    // A constant size turns each memcpy into one move.
    switch (run_bytes_) {
      case 1:
        return copy_runs<kGather>(from, to, std::integral_constant<std::size_t, 1>());
      case 2:
        return copy_runs<kGather>(from, to, std::integral_constant<std::size_t, 2>());
      case 4:
        return copy_runs<kGather>(from, to, std::integral_constant<std::size_t, 4>());
      case 8:
        return copy_runs<kGather>(from, to, std::integral_constant<std::size_t, 8>());
      default:
        return copy_runs<kGather>(from, to, static_cast<std::size_t>(run_bytes_));
    }
  }

  template <bool kGather, class Size>
  void copy_runs(const std::byte* from, std::byte* to, Size bytes) const {
    for (const Run run : runs_) {
      std::memcpy(to + (kGather ? run.row_major : run.placed), from + (kGather ? run.placed : run.row_major),
                  bytes);
    }
  }

  std::vector<Offsets> outer_;
  std::int64_t element_bytes_;
  std::vector<Run> runs_;
  std::int64_t run_bytes_ = 0;
};

Placement placement_in(const Layout& layout, const Tensor& row_major) {
  std::vector<Offsets> axes;
  for (std::size_t axis = 0; axis < row_major.shape().size(); ++axis) {
    axes.push_back(layout.offsets(row_major.shape(), axis));
  }
  return {std::move(axes), element_size(row_major.type())};
}

}  // namespace

Tensor pack(const Tensor& logical, const Layout& layout) {
  Tensor stored(logical.type(), layout.stored_shape(logical.shape()));
  if (stored.size() != logical.size()) std::memset(stored.data(), 0, stored.byte_size());
  if (logical.size() > 0) placement_in(layout, logical).copy<false>(logical, stored);
  return stored;
}

Tensor unpack(const Tensor& stored, const Packing& packing) {
  const Shape expected = packing.layout.stored_shape(packing.logical_shape);
  if (stored.shape() != expected) {
    fail("shape ", packing.logical_shape, " in layout ", packing.layout.text(), " is stored as ", expected,
         ", not ", stored.shape());
  }
  Tensor padded(stored.type(), packing.layout.padded_shape(packing.logical_shape));
  if (padded.size() > 0) placement_in(packing.layout, padded).copy<true>(stored, padded);
  return padded;
}

Tensor crop(const Tensor& padded, const Shape& logical_shape) {
  if (padded.shape() == logical_shape) return padded;
  if (!std::ranges::equal(logical_shape, padded.shape(), std::less_equal()))
    fail("cannot crop ", padded.shape(), " to ", logical_shape);
  Tensor logical(padded.type(), logical_shape);
  if (logical.size() == 0) return logical;

  std::vector<Offsets> axes(logical_shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = axes.size(); axis-- > 0; stride *= padded.shape()[axis]) {
    for (std::int64_t i = 0; i < logical_shape[axis]; ++i) axes[axis].push_back(i * stride);
  }
  Placement(std::move(axes), element_size(padded.type())).copy<true>(padded, logical);
  return logical;
}

}  // namespace blocq

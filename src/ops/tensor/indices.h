#pragma once

#include <cstdint>

#include "ops/support/checks.h"
#include "ops/support/walk.h"

// How the gathering and scattering operators read their indices.
namespace blocq {

void require_index_type(DType type);

/// Element `i` of an int32 or int64 tensor as a position in [0, size).
inline std::int64_t position_at(const Tensor& indices, std::int64_t i, std::int64_t size) {
  return normalize_index(
      indices.type() == DType::Int64 ? indices.data<std::int64_t>()[i] : indices.data<std::int32_t>()[i],
      size);
}

/// The indices of GatherElements and ScatterElements: each replaces its own coordinate along one axis.
class ElementIndices {
 public:
  /// Checks the shapes.
  ElementIndices(const Tensor& data, const Tensor& indices, std::int64_t axis);

  const Walk& walk() const { return walk_; }
  /// The offset in the data of the element that index `i` of a run selects.
  std::int64_t offset(const Walk::Run& run, std::int64_t i) const {
    return run.offsets[0] + i * walk_.steps()[0] +
           position_at(indices_, run.index + i, along_.size) * along_.inner;
  }

 private:
  const Tensor& indices_;
  AxisView along_;
  Walk walk_;
};

/// The indices of GatherND and ScatterND: each tuple along their last axis selects a slice of the data.
class TupleIndices {
 public:
  /// Checks the shapes.
  TupleIndices(const Tensor& data, const Tensor& indices, std::int64_t batch_axes);

  /// The shape of all selected slices together.
  Shape selected_shape() const;
  std::int64_t count() const { return size_between(indices_.shape(), 0, indices_.rank() - 1); }
  std::int64_t slice_size() const { return size_between(shape_, batch_axes_ + length_, std::ssize(shape_)); }
  /// Where the slice that a tuple selects lies in the data, counted in slices.
  std::int64_t position(std::int64_t tuple) const;

 private:
  const Shape& shape_;
  const Tensor& indices_;
  std::int64_t batch_axes_;
  std::int64_t length_ = 0;
  std::int64_t tuples_per_batch_ = 0;
};

}  // namespace blocq

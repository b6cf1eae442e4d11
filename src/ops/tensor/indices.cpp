#include "ops/tensor/indices.h"

#include <algorithm>

namespace blocq {
namespace {

[[noreturn]] void refuse(const Tensor& data, const Tensor& indices) {
  fail("indices of shape ", indices.shape(), " do not fit data of shape ", data.shape());
}

Walk walk_other_axes(const Tensor& data, const Tensor& indices, std::int64_t axis) {
  if (indices.rank() != data.rank()) refuse(data, indices);
  for (std::int64_t other = 0; other < data.rank(); ++other) {
    if (other != axis && indices.shape()[other] > data.shape()[other]) refuse(data, indices);
  }
  PerAxis strides = strides_of(data.shape());
  strides[axis] = 0;
  return {indices.shape(), {strides}};
}

}  // namespace

void require_index_type(DType type) {
  if (type != DType::Int32 && type != DType::Int64) fail("the indices must be int32 or int64, not ", type);
}

ElementIndices::ElementIndices(const Tensor& data, const Tensor& indices, std::int64_t axis)
    : indices_(indices),
      along_(view_around(data.shape(), axis)),
      walk_(walk_other_axes(data, indices, normalize_axis(axis, data.rank()))) {}

TupleIndices::TupleIndices(const Tensor& data, const Tensor& indices, std::int64_t batch_axes)
    : shape_(data.shape()), indices_(indices), batch_axes_(batch_axes) {
  if (batch_axes < 0 || batch_axes >= indices.rank()) refuse(data, indices);
  length_ = indices.shape().back();
  if (batch_axes + length_ > data.rank() ||
      !std::equal(shape_.begin(), shape_.begin() + batch_axes, indices.shape().begin())) {
    refuse(data, indices);
  }
  tuples_per_batch_ = size_between(indices.shape(), batch_axes, indices.rank() - 1);
}

Shape TupleIndices::selected_shape() const {
  Shape shape(indices_.shape().begin(), indices_.shape().end() - 1);
  shape.insert(shape.end(), shape_.begin() + batch_axes_ + length_, shape_.end());
  return shape;
}

std::int64_t TupleIndices::position(std::int64_t tuple) const {
  std::int64_t slice = tuple / tuples_per_batch_;
  for (std::int64_t i = 0; i < length_; ++i) {
    const std::int64_t size = shape_[batch_axes_ + i];
    slice = slice * size + position_at(indices_, tuple * length_ + i, size);
  }
  return slice;
}

}  // namespace blocq

#include "ops/matmul/batched_product.h"

#include "ops/matmul/tiled_product.h"
#include "ops/support/checks.h"
#include "ops/support/shapes.h"

namespace blocq {
namespace {

Shape batch_of(const Shape& shape) {
  return shape.size() > 2 ? Shape(shape.begin(), shape.end() - 2) : Shape{};
}

Shape parameter_shape(const Tensor& parameter, Shape batch, const Shape& matrix, std::string_view what) {
  if (!parameter.defined() || parameter.size() == 1) return {1, 1};
  batch.insert(batch.end(), matrix.begin(), matrix.end());
  if (parameter.rank() == 1 && parameter.size() == matrix[0] * matrix[1]) return matrix;
  if (parameter.rank() == 1 || !broadcasts_to(parameter.shape(), batch)) {
    fail(what, " must have one element or broadcast to ", batch, ", but its shape is ", parameter.shape());
  }
  return parameter.shape();
}

/// Finds the matrix of a tensor that belongs to an item of the broadcast batch.
class BatchOffsets {
 public:
  BatchOffsets(const Shape& shape, const Shape& batch)
      : batch_(batch), strides_(broadcast_strides(shape, std::ssize(batch) + 2)) {}

  std::int64_t operator()(std::int64_t item) const { return offset_of(item, batch_, strides_); }

 private:
  const Shape& batch_;
  PerAxis strides_;
};

}  // namespace

BatchedProduct::BatchedProduct(const Shape& a, const Shape& b) {
  if (a.empty() || b.empty() || a.back() != b[b.size() == 1 ? 0 : b.size() - 2]) {
    fail("cannot multiply matrices of shapes ", a, " and ", b);
  }
  depth = a.back();
  result = batch = broadcast_shapes(batch_of(a), batch_of(b));
  if (a.size() > 1) result.push_back(rows = a[a.size() - 2]);
  if (b.size() > 1) result.push_back(columns = b.back());
}

std::int64_t BatchedProduct::macs() const { return saturating_multiply(element_count(result), depth); }

Shape BatchedProduct::per_row(const Tensor& parameter, std::string_view what) const {
  return parameter_shape(parameter, batch, {rows, 1}, what);
}

Shape BatchedProduct::per_column(const Tensor& parameter, std::string_view what) const {
  return parameter_shape(parameter, batch, {1, columns}, what);
}

void BatchedProduct::run(const Tensor& a, const Tensor& a_zero_point, const Tensor& b,
                         const Tensor& b_zero_point, Tensor& sums) const {
  const Ints a_zeros = zero_points_of(a_zero_point);
  const Ints b_zeros = zero_points_of(b_zero_point);
  const Shape a_zero_shape = per_row(a_zero_point, "the zero point of A");
  const Shape b_zero_shape = per_column(b_zero_point, "the zero point of B");
  const BatchOffsets a_item(a.shape(), batch);
  const BatchOffsets b_item(b.shape(), batch);
  const BatchOffsets a_zero_item(a_zero_shape, batch);
  const BatchOffsets b_zero_item(b_zero_shape, batch);
  const auto left = [&](const BlockRequest& request) {
    const std::int64_t step = a_zero_shape[a_zero_shape.size() - 2] == 1 ? 0 : 1;
    return Matrix{a, a_item(request.item), {depth}, {1}, &a_zeros[a_zero_item(request.item)], step}(request);
  };
  const auto right = [&](const BlockRequest& request) {
    const std::int64_t step = b_zero_shape.back() == 1 ? 0 : 1;
    return Matrix{
        b, b_item(request.item), {1}, {columns}, &b_zeros[b_zero_item(request.item)], step}(request);
  };
  // A batch that shares one B is one tall matrix, which makes fuller tiles.
  const bool tall = b.rank() <= 2 && b_zero_shape.size() == 2 && a_zeros.size() == 1;
  multiply({tall ? rows * element_count(batch) : rows, columns, depth}, left, right, sums);
}

}  // namespace blocq

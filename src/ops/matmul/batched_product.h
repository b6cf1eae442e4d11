#pragma once

#include "ir/op.h"

namespace blocq {

/// The shape rule and the kernel of ONNX's MatMul, with its broadcasting and its rules for rank 1.
struct BatchedProduct {
  BatchedProduct(const Shape& a, const Shape& b);

  std::int64_t macs() const;

  /// The shape of a scale or zero point of A as it broadcasts to [batch..., rows, 1], after checking that it
  /// does. It may have one element, one per row, or that shape.
  Shape per_row(const Tensor& parameter, std::string_view what) const;
  /// Likewise for B and [batch..., 1, columns].
  Shape per_column(const Tensor& parameter, std::string_view what) const;

  /// `sums` is int32 for integer operands, and otherwise has their type. The zero points may be left out.
  void run(const Tensor& a, const Tensor& a_zero_point, const Tensor& b, const Tensor& b_zero_point,
           Tensor& sums) const;

  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t depth = 0;
  Shape batch;
  Shape result;
};

}  // namespace blocq

#pragma once

#include "ops/matmul/tiled_product.h"
#include "ops/support/image.h"
#include "ops/window.h"

// The shape rule and kernel of every convolution, in any number of spatial axes. Weight shapes here are
// [all output channels, input channels per group, spatial axes], also when transposed.
namespace blocq {

struct Convolution {
  Window window;
  std::int64_t groups = 1;
  bool transposed = false;

  static Convolution read(OpReader& reader, bool transposed);

  /// Takes whole shapes, and checks them.
  Geometry geometry(const Shape& data, const Shape& weight) const;
  Shape result_shape(const Shape& data, const Shape& weight) const;
  std::int64_t macs(const Shape& data, const Shape& weight) const;

  /// `sums` is int32 for integer operands, and otherwise has their type.
  void run(const Tensor& data, const Tensor& data_zero_point, const Weight& weight, const Shape& weight_shape,
           Tensor& sums) const;
};

}  // namespace blocq

#pragma once

#include <array>
#include <cstdint>

#include "ops/fused/contraction.h"
#include "runtime/step/step.h"

namespace blocq::onednn {

/// One spatial axis of a convolution.
struct Axis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  /// A negative one skips input. The padding at the end is whatever the last output needs.
  std::int64_t pad = 0;

  /// The length of padded input that a forward convolution reads.
  std::int64_t reach() const { return (output - 1) * stride + (kernel - 1) * dilation + 1; }
  std::int64_t pad_end() const { return reach() - pad - input; }
};

/// Depth, height and width. A convolution of lower rank has the last ones.
using Axes = std::array<Axis, 3>;

/// A channels-last convolution on concrete shapes. A dense layer is a 1-D one with a kernel of 1.
struct ConvProblem {
  DType data_type = DType::Float32;
  std::int64_t batch = 1;
  std::int64_t groups = 1;
  /// Both per group.
  std::int64_t in_channels = 1;
  std::int64_t out_channels = 1;
  std::size_t rank = 1;
  Axes axes;
  bool transposed = false;

  bool quantized() const { return data_type != DType::Float32; }
  DType weight_type() const { return quantized() ? DType::Int8 : DType::Float32; }
  DType sum_type() const { return quantized() ? DType::Int32 : DType::Float32; }
  bool depthwise() const { return groups > 1 && in_channels == 1 && out_channels == 1; }
  /// Of the result seen as a matrix.
  std::int64_t rows() const { return batch * axes[0].output * axes[1].output * axes[2].output; }
  std::int64_t columns() const { return groups * out_channels; }
  Shape data_dims() const { return dims({batch, groups * in_channels}, &Axis::input); }
  Shape result_dims() const { return dims({batch, columns()}, &Axis::output); }
  /// `leading`, then one field of each spatial axis.
  Shape dims(Shape leading, std::int64_t Axis::* field) const;
};

/// The channels and kernel of a FusedConv or FusedDense, on an input of one pixel.
ConvProblem problem_of(const Contraction& op, DType data_type, const Shape& weight_shape);
ConvProblem problem_of(const StepRequest& request);

inline const Contraction& contraction_of(const StepRequest& request) {
  return dynamic_cast<const Contraction&>(*request.op);
}

/// Tells apart the ways in which nodes may read one stored weight.
std::string weight_key(const StepRequest& request);

/// Whether a zero point is there and not known to be zero.
bool has_zero_point(const Operand& zero_point);
/// Element `index` of an 8-bit input of a call, or 0 if it was left out.
std::int32_t zero_point_at(const void* data, DType type, std::int64_t index = 0);

}  // namespace blocq::onednn

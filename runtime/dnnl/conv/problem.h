#pragma once

#include <cstdint>

#include "base/dtype.h"
#include "runtime/step/layer_shape.h"

namespace blocq::onednn {

/// A channels-last convolution as oneDNN sees it. A dense layer is a 1-D one over its rows. The padding at
/// the end of an axis is its overhang().
struct ConvProblem : LayerShape {
  /// The type that is multiplied, which may be bfloat16 for float32 data.
  DType data_type = DType::Float32;
  /// The number of spatial axes, which are the last ones of the volume.
  std::size_t rank = 1;
  bool transposed = false;

  bool quantized() const { return is_8bit(data_type); }
  DType weight_type() const { return quantized() ? DType::Int8 : data_type; }
  DType sum_type() const { return quantized() ? DType::Int32 : DType::Float32; }
  Shape data_dims() const { return dims({batch, inputs}, &WindowAxis::input); }
  Shape result_dims() const { return dims({batch, outputs}, &WindowAxis::output); }
  /// `leading`, then one field of each spatial axis.
  Shape dims(Shape leading, std::int64_t WindowAxis::* field) const;
};

/// For a FusedConv or FusedDense: its problem on the request's shapes, or on data of a typical size.
ConvProblem problem_of(const StepRequest& request);
ConvProblem typical_problem(const Contraction& op, DType data_type, const Shape& weight_shape);

}  // namespace blocq::onednn

#include "runtime/kernels/product/matmul_scaling.h"

#include "runtime/step/layer_shape.h"

namespace blocq {

MatMulScaling::MatMulScaling(const StepRequest& request, std::int64_t columns, ScratchPlan& scratch)
    : columns_(columns),
      data_type_(request.inputs[kData].type),
      scales_(scratch.reserve(DType::Float32, {columns}, kColumnSlack)),
      bias_(scratch.reserve(DType::Float32, {columns}, kColumnSlack)),
      row_factors_(scratch.reserve(DType::Int32, {columns}, kColumnSlack)) {
  for (std::size_t i = 0; i < per_column_.size(); ++i) per_column_[i] = is_per_channel(request.inputs[i]);
}

SumScaling MatMulScaling::read(const StepArguments& arguments) const {
  const auto real = [&](std::size_t input, std::int64_t column, float otherwise) {
    const auto* values = static_cast<const float*>(arguments.inputs[input]);
    return values ? values[per_column_[input] ? column : 0] : otherwise;
  };
  auto* scales = scratch_at<float>(arguments, scales_);
  auto* bias = scratch_at<float>(arguments, bias_);
  auto* row_factors = scratch_at<std::int32_t>(arguments, row_factors_);
  for (std::int64_t i = 0; i < columns_; ++i) {
    scales[i] = real(kWeightScale, i, 1);
    bias[i] = real(kBias, i, 0);
    row_factors[i] = -zero_point_at(arguments.inputs[kWeightZeroPoint], DType::Int8,
                                    per_column_[kWeightZeroPoint] ? i : 0);
  }
  return {.offset_factor = -zero_point_at(arguments.inputs[kDataZeroPoint], data_type_),
          .row_factors = row_factors,
          .scales = scales,
          .scale = real(kDataScale, 0, 1),
          .bias = bias};
}

}  // namespace blocq

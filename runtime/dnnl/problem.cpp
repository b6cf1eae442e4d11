#include "runtime/dnnl/problem.h"

#include <algorithm>

#include "base/text.h"

namespace blocq::onednn {

Shape ConvProblem::dims(Shape leading, std::int64_t Axis::* field) const {
  for (std::size_t i = axes.size() - rank; i < axes.size(); ++i) leading.push_back(axes[i].*field);
  return leading;
}

ConvProblem problem_of(const Contraction& op, DType data_type, const Shape& weight_shape) {
  ConvProblem problem{
      .data_type = data_type, .in_channels = weight_shape[1], .out_channels = weight_shape[0]};
  const auto* conv = dynamic_cast<const FusedConv*>(&op);
  if (!conv) return problem;
  problem.groups = conv->params().groups;
  problem.out_channels /= problem.groups;
  problem.transposed = conv->params().transposed;
  problem.rank = weight_shape.size() - 2;
  for (std::size_t i = 0; i < problem.rank; ++i)
    problem.axes[3 - problem.rank + i].kernel = weight_shape[2 + i];
  return problem;
}

ConvProblem problem_of(const StepRequest& request) {
  const Contraction& op = contraction_of(request);
  const Operand& data = request.inputs[kData];
  const Shape& weight = op.weight_shape(request.inputs[kWeight].shape);
  ConvProblem problem = problem_of(op, data.type, weight);
  const auto* conv = dynamic_cast<const FusedConv*>(&op);
  if (!conv) {
    problem.axes[2].input = problem.axes[2].output = element_count(data.shape) / problem.in_channels;
    return problem;
  }
  problem.batch = data.shape[0];
  const Geometry geometry = conv->geometry(data.shape, weight);
  for (std::size_t i = 0; i < problem.rank; ++i) {
    // oneDNN turns down some kernels for a dilation even where it has no effect.
    const std::int64_t dilation = geometry.kernel[i] == 1 ? 1 : geometry.dilations[i];
    problem.axes[3 - problem.rank + i] = {geometry.input[i],   geometry.output[i], geometry.kernel[i],
                                          geometry.strides[i], dilation,           geometry.pads_begin[i]};
  }
  return problem;
}

std::string weight_key(const StepRequest& request) {
  const std::optional<Packing>& packing = contraction_of(request).common().packing;
  return str("dnnl ", packing ? str(packing->layout.text(), packing->logical_shape) : "");
}

bool has_zero_point(const Operand& zero_point) {
  if (!zero_point.constant.defined()) return zero_point.present();
  return std::ranges::any_of(zero_point.constant.elements<std::uint8_t>(),
                             [](auto byte) { return byte != 0; });
}

std::int32_t zero_point_at(const void* data, DType type, std::int64_t index) {
  if (!data) return 0;
  return type == DType::Int8 ? std::int32_t{static_cast<const std::int8_t*>(data)[index]}
                             : std::int32_t{static_cast<const std::uint8_t*>(data)[index]};
}

}  // namespace blocq::onednn

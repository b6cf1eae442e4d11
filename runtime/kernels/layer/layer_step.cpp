#include "runtime/kernels/layer/layer_step.h"

#include <algorithm>

#include "base/dtype.h"
#include "runtime/kernels/epilogue/look_up.h"

namespace blocq::own {

LayerStep::LayerStep(const Layer& layer, std::string kernel_layout)
    : shape_(static_cast<const LayerShape&>(layer)),
      micro_(layer.micro),
      kernel_(kernel_name(layer.method, layer.micro)),
      kernel_layout_(std::move(kernel_layout)),
      finisher_(layer.request, layer.outputs),
      scales_(layer.request, layer.outputs) {}

void LayerStep::correct_for_data_zero_point(const Layer& layer,
                                            const std::vector<std::int32_t>& weight_sums) {
  if (!layer.has_data_zero_point()) return;
  offsets_ = weight_sums;
  offsets_.resize(layer.outputs + kColumnSlack);
  const Operand& zero_points = layer.request.inputs[kDataZeroPoint];
  if (!is_per_channel(zero_points)) return;
  data_zero_points_.resize(offsets_.size());
  std::ranges::copy(zero_points.constant.elements<std::uint8_t>(), data_zero_points_.begin());
  std::ranges::transform(offsets_, data_zero_points_, offsets_.begin(), std::multiplies());
}

bool LayerStep::correct_for_weight_zero_point(const Layer& layer) {
  if (!layer.weight_zero_point().defined()) return false;
  row_factors_.resize(layer.outputs + kColumnSlack);
  for (std::int64_t output = 0; output < layer.outputs; ++output)
    row_factors_[output] = -layer.weight_zero_point(output);
  return std::ranges::any_of(row_factors_, [](std::int32_t factor) { return factor != 0; });
}

std::uint8_t LayerStep::data_zero_point(const StepArguments& arguments) {
  const auto* zero_point = static_cast<const std::uint8_t*>(arguments.inputs[kDataZeroPoint]);
  return zero_point ? *zero_point : 0;
}

std::array<std::uint8_t, kColumnSlack> LayerStep::data_zero_points(const StepArguments& arguments,
                                                                   std::int64_t first) const {
  std::array<std::uint8_t, kColumnSlack> zero_points;
  zero_points.fill(data_zero_point(arguments));
  if (!data_zero_points_.empty()) std::copy_n(&data_zero_points_[first], kColumnSlack, zero_points.begin());
  return zero_points;
}

SumScaling LayerStep::scaling(const StepArguments& arguments, std::uint8_t centre) const {
  SumScaling scaling = scales_.scaling(arguments);
  scaling.offset_factor = data_zero_points_.empty() ? centre - data_zero_point(arguments) : -1;
  scaling.offsets = offsets_.empty() || scaling.offset_factor == 0 ? nullptr : offsets_.data();
  scaling.row_factors = row_factors_.data();
  return scaling;
}

ByteOutput LayerStep::byte_output(const StepArguments& arguments, const SumScaling& scaling,
                                  const Tile<std::int32_t>& tile) const {
  const Requantization requantization = finisher_.requantization().value_or(Requantization());
  ByteOutput bytes;
  bytes.requantization = requantization;
  bytes.columns = tile.columns;
  bytes.output_stride = finisher_.output_stride();
  bytes.output = static_cast<std::uint8_t*>(arguments.outputs[0]) + tile.first_row * bytes.output_stride +
                 tile.first_column;
  if (requantization.has_residual) {
    bytes.residual_stride = shape_.outputs;
    bytes.residual = static_cast<const std::uint8_t*>(arguments.inputs[kFirstEpilogueOperand]) +
                     tile.first_row * shape_.outputs + tile.first_column;
  }
  const float* __restrict scales = scaling.scales + tile.first_column;
  const float* __restrict biases = scaling.bias + tile.first_column;
  for (std::size_t i = 0; i < ByteOutput::kMostColumns; ++i)
    bytes.scales[i] = scales[i] * scaling.scale * requantization.multiplier;
  for (std::size_t i = 0; i < ByteOutput::kMostColumns; ++i)
    bytes.biases[i] = biases[i] * requantization.multiplier;
  bytes.offsets.fill(0);
  for (std::size_t i = 0; scaling.offsets && i < ByteOutput::kMostColumns; ++i) {
    bytes.offsets[i] = static_cast<std::int32_t>(std::int64_t{scaling.offsets[tile.first_column + i]} *
                                                 scaling.offset_factor);
  }
  return bytes;
}

void LayerStep::apply_table(const ByteOutput& bytes, std::int64_t rows) const {
  if (const std::optional<LookupTable>& table = finisher_.epilogue().table)
    look_up_rows(*table, bytes.output, bytes.output_stride, rows, bytes.columns);
}

}  // namespace blocq::own

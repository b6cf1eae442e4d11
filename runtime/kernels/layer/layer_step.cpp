#include "runtime/kernels/layer/layer_step.h"

#include <algorithm>

#include "base/dtype.h"
#include "base/memory.h"
#include "runtime/kernels/layer/shared_tasks.h"

namespace blocq::own {

LayerStep::LayerStep(const Layer& layer, std::string kernel_layout)
    : shape_(static_cast<const LayerShape&>(layer)),
      micro_(layer.micro),
      kernel_(kernel_name(layer.method, layer.micro)),
      kernel_layout_(std::move(kernel_layout)),
      epilogue_(layer.op.common().epilogue),
      requantization_(Requantization::of(layer.request)),
      integer_result_(layer.op.common().integer_result),
      scales_(layer.request, layer.outputs),
      output_stride_(layer.outputs) {
  if (layer.request.outputs.size() == 1) return;
  for (const Operand& output : layer.request.outputs) widths_.push_back(output.shape.back());
}

bool LayerStep::set_output_stride(std::int64_t elements) {
  output_stride_ = elements;
  return true;
}

void LayerStep::correct_for_data_zero_point(const Layer& layer,
                                            const std::vector<std::int32_t>& weight_sums) {
  if (!layer.has_data_zero_point()) return;
  offsets_ = weight_sums;
  offsets_.resize(layer.outputs + kColumnSlack);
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

SumScaling LayerStep::scaling(const StepArguments& arguments, std::uint8_t centre) const {
  SumScaling scaling = scales_.scaling(arguments);
  scaling.offset_factor = centre - data_zero_point(arguments);
  scaling.offsets = offsets_.empty() || scaling.offset_factor == 0 ? nullptr : offsets_.data();
  scaling.row_factors = row_factors_.data();
  return scaling;
}

void LayerStep::finish(const StepArguments& arguments, const SumScaling& scaling,
                       const Tile<std::int32_t>& tile) const {
  if (widths_.empty()) {
    return finish_part(
        scaling, tile,
        {arguments.outputs[0], output_stride_, 0, arguments.inputs + kFirstEpilogueOperand, shape_.outputs});
  }
  std::int64_t first = 0;
  for (std::size_t output = 0; output < widths_.size(); first += widths_[output++]) {
    Tile<std::int32_t> part = tile;
    part.first_column = std::max(tile.first_column, first);
    part.columns = std::min(tile.first_column + tile.columns, first + widths_[output]) - part.first_column;
    if (part.columns <= 0) continue;
    part.values += part.first_column - tile.first_column;
    finish_part(scaling, part, {arguments.outputs[output], widths_[output], first});
  }
}

void LayerStep::finish_part(const SumScaling& scaling, const Tile<std::int32_t>& tile,
                            const Destination& destination) const {
  if (requantization_) {
    requantize_sums(*requantization_, epilogue_.table, scaling, tile, destination);
  } else if (integer_result_) {
    store_sums(scaling, tile, destination);
  } else {
    finish_sums(epilogue_, scaling, tile, destination);
  }
}

ByteOutput LayerStep::byte_output(const StepArguments& arguments, const SumScaling& scaling,
                                  const Tile<std::int32_t>& tile) const {
  const Requantization form = requantization_.value_or(Requantization());
  ByteOutput bytes;
  bytes.form = form;
  bytes.columns = tile.columns;
  bytes.output_stride = output_stride_;
  bytes.output =
      static_cast<std::uint8_t*>(arguments.outputs[0]) + tile.first_row * output_stride_ + tile.first_column;
  if (form.has_residual) {
    bytes.residual_stride = shape_.outputs;
    bytes.residual = static_cast<const std::uint8_t*>(arguments.inputs[kFirstEpilogueOperand]) +
                     tile.first_row * shape_.outputs + tile.first_column;
  }
  const float* __restrict scales = scaling.scales + tile.first_column;
  const float* __restrict biases = scaling.bias + tile.first_column;
  for (std::size_t i = 0; i < ByteOutput::kMostColumns; ++i)
    bytes.scales[i] = scales[i] * scaling.scale * form.multiplier;
  for (std::size_t i = 0; i < ByteOutput::kMostColumns; ++i) bytes.biases[i] = biases[i] * form.multiplier;
  bytes.offsets.fill(0);
  for (std::size_t i = 0; scaling.offsets && i < ByteOutput::kMostColumns; ++i) {
    bytes.offsets[i] = static_cast<std::int32_t>(std::int64_t{scaling.offsets[tile.first_column + i]} *
                                                 scaling.offset_factor);
  }
  return bytes;
}

void LayerStep::apply_table(const ByteOutput& bytes, std::int64_t rows) const {
  if (epilogue_.table) look_up_rows(*epilogue_.table, bytes.output, bytes.output_stride, rows, bytes.columns);
}

int threads_for(const Layer& layer, double cycles) {
  constexpr double kCyclesWorthAThread = 6000;
  return static_cast<int>(std::clamp<double>(cycles / kCyclesWorthAThread, 1,
                                             std::min(layer.request.threads, SharedTasks::kMostParts)));
}

ThreadGrid ThreadGrid::cheapest(int threads, std::int64_t row_units, std::int64_t column_units,
                                FunctionRef<double(std::int64_t, std::int64_t)> cost) {
  ThreadGrid best;
  double lowest = cost(row_units, column_units);
  for (auto row_parts = static_cast<int>(std::min<std::int64_t>(threads, row_units)); row_parts >= 1;
       --row_parts) {
    const auto column_parts = static_cast<int>(std::min<std::int64_t>(threads / row_parts, column_units));
    const double busiest = cost(divide_up(row_units, row_parts), divide_up(column_units, column_parts));
    if (busiest < lowest) {
      lowest = busiest;
      best = {row_parts, column_parts};
    }
  }
  return best;
}

}  // namespace blocq::own

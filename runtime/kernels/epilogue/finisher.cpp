#include "runtime/kernels/epilogue/finisher.h"

#include <algorithm>

#include "base/dtype.h"
#include "runtime/kernels/epilogue/look_up.h"
#include "runtime/kernels/epilogue/sums.h"
#include "runtime/step/layer_shape.h"
#include "simd/elementwise.h"

namespace blocq {
namespace {

/// Spreads a constant over the columns. Each element serves an equal number of adjacent ones.
std::vector<float> per_column(const Operand& operand, std::int64_t columns, float otherwise) {
  std::vector<float> values(columns + kColumnSlack, otherwise);
  if (!operand.present()) return values;
  const std::int64_t run = columns / operand.constant.size();
  for (std::int64_t i = 0; i < columns; ++i)
    values[i] = static_cast<float>(number_at(operand.constant, i / run));
  return values;
}

bool is_quantized(const StepRequest& request) { return is_8bit(request.inputs[kData].type); }

}  // namespace

ColumnScales::ColumnScales(const StepRequest& request, std::int64_t columns)
    : scales_(per_column(request.inputs[kWeightScale], columns, 1)),
      bias_(per_column(request.inputs[kBias], columns, 0)),
      has_one_data_scale_(!is_per_channel(request.inputs[kDataScale])) {
  if (!has_one_data_scale_) {
    std::ranges::transform(scales_, per_column(request.inputs[kDataScale], columns, 1), scales_.begin(),
                           std::multiplies());
  }
  if (const auto requantization = Requantization::of(request);
      requantization && requantization->has_column_divisors) {
    const std::vector<float> divisors = per_column(request.inputs[kFirstEpilogueOperand], columns, 1);
    std::ranges::transform(scales_, divisors, scales_.begin(), std::divides());
    std::ranges::transform(bias_, divisors, bias_.begin(), std::divides());
  }
}

SumScaling ColumnScales::scaling(const StepArguments& arguments) const {
  const auto* data_scale = static_cast<const float*>(arguments.inputs[kDataScale]);
  return {.scales = scales_.data(),
          .scale = data_scale && has_one_data_scale_ ? *data_scale : 1,
          .bias = bias_.data()};
}

Finisher::Finisher(const StepRequest& request, std::int64_t columns)
    : epilogue_(contraction_of(request).common().epilogue),
      requantization_(Requantization::of(request)),
      integer_result_(contraction_of(request).common().integer_result),
      columns_(columns),
      program_(take_operands(request), is_quantized(request)
                                           ? EpilogueProgram::FirstRounding::MultipliesByReciprocal
                                           : EpilogueProgram::FirstRounding::Divides),
      output_stride_(columns),
      element_bytes_(static_cast<std::int64_t>(element_size(request.outputs[0].type))) {
  for (const Operand& output : request.outputs)
    widths_.push_back(request.outputs.size() == 1 ? columns : output.shape.back());
}

Epilogue Finisher::take_operands(const StepRequest& request) {
  Epilogue epilogue = epilogue_;
  for (EpilogueStep& step : epilogue.steps) {
    auto* combine = std::get_if<Combine>(&step);
    if (!combine) continue;
    const Operand& input = request.inputs[kFirstEpilogueOperand + operands_.size()];
    EpilogueOperand& operand = operands_.emplace_back(EpilogueOperand{input.type});
    if (!is_column_constant(*request.op, input, request.outputs[0].shape)) {
      const bool whole = input.shape == request.outputs[0].shape;
      operand.view = {nullptr, whole ? columns_ : 0, whole || element_count(input.shape) > 1 ? 1 : 0};
      continue;
    }

    operand = {DType::Float32, per_column(input, columns_, 1)};
    if (const std::optional<Quantization> stored = std::exchange(combine->operand, std::nullopt)) {
      for (float& value : operand.columns)
        value = (value - static_cast<float>(stored->zero_point)) * stored->scale;
    }
    if (combine->kind == Combine::Kind::Div && is_quantized(request) &&
        std::ranges::all_of(operand.columns, is_moderate_divisor)) {
      combine->kind = Combine::Kind::Mul;
      for (float& value : operand.columns) value = 1 / value;
    }
  }
  return epilogue;
}

bool Finisher::set_output_stride(std::int64_t elements) {
  if (has_one_output()) output_stride_ = elements;
  return has_one_output();
}

template <class T, class Store>
void Finisher::for_each_output(const Tile<T>& tile, const StepArguments& arguments,
                               const Store& store) const {
  std::int64_t first = 0;
  for (std::size_t index = 0; index < widths_.size(); first += widths_[index++]) {
    Tile<T> part = tile;
    part.first_column = std::max(tile.first_column, first);
    part.columns = std::min(tile.first_column + tile.columns, first + widths_[index]) - part.first_column;
    if (part.columns <= 0) continue;
    part.values += part.first_column - tile.first_column;

    BlockOutput output{.stride = has_one_output() ? output_stride_ : widths_[index]};
    output.data = static_cast<std::byte*>(arguments.outputs[index]) +
                  (part.first_row * output.stride + part.first_column - first) * element_bytes_;
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      const EpilogueOperand& operand = operands_[i];
      MatrixView whole = operand.view;
      whole.data =
          operand.columns.empty() ? arguments.inputs[kFirstEpilogueOperand + i] : operand.columns.data();
      output.operands[i] = whole.from(part.first_row, part.first_column, operand.type);
    }
    store(part, output);
  }
}

void Finisher::finish(const StepArguments& arguments, const SumScaling& scaling,
                      const Tile<std::int32_t>& tile) const {
  for_each_output(tile, arguments, [&](const Tile<std::int32_t>& part, const BlockOutput& output) {
    if (integer_result_) return store_sums(scaling, part, output);
    if (!requantization_) return program_.run(scaling, part, output);
    requantize_sums(*requantization_, scaling, part, output);
    if (epilogue_.table)
      look_up_rows(*epilogue_.table, static_cast<std::uint8_t*>(output.data), output.stride, part.rows,
                   part.columns);
  });
}

void Finisher::finish(const StepArguments& arguments, const float* bias, float* sums, Range rows) const {
  for (float* row = sums; bias && row < sums + rows.size() * columns_; row += columns_)
    simd::binary(simd::Binary::Add, row, 1, bias, 1, row, columns_);
  finish(arguments, {sums, columns_, rows.begin, rows.size(), 0, columns_});
}

void Finisher::finish(const StepArguments& arguments, const Tile<float>& tile) const {
  for_each_output(tile, arguments, [&](const Tile<float>& part, const BlockOutput& output) {
    program_.run({part.values, part.stride}, std::nullopt, part.rows, part.columns, output);
  });
}

}  // namespace blocq

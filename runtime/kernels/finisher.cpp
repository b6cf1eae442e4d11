#include "runtime/kernels/finisher.h"

#include <algorithm>

#include "runtime/step/layer_shape.h"
#include "simd/elementwise.h"

namespace blocq {

Finisher::Finisher(const StepRequest& request, std::int64_t columns)
    : epilogue_(contraction_of(request).common().epilogue),
      requantization_(Requantization::of(request)),
      integer_result_(contraction_of(request).common().integer_result),
      columns_(columns),
      output_stride_(columns) {
  for (const Operand& output : request.outputs)
    widths_.push_back(request.outputs.size() == 1 ? columns : output.shape.back());
}

bool Finisher::set_output_stride(std::int64_t elements) {
  if (has_one_output()) output_stride_ = elements;
  return has_one_output();
}

template <class T, class Store>
void Finisher::for_each_output(const Tile<T>& tile, const StepArguments& arguments,
                               const Store& store) const {
  if (has_one_output())
    return store(
        tile, {arguments.outputs[0], output_stride_, 0, arguments.inputs + kFirstEpilogueOperand, columns_});
  std::int64_t first = 0;
  for (std::size_t output = 0; output < widths_.size(); first += widths_[output++]) {
    Tile<T> part = tile;
    part.first_column = std::max(tile.first_column, first);
    part.columns = std::min(tile.first_column + tile.columns, first + widths_[output]) - part.first_column;
    if (part.columns <= 0) continue;
    part.values += part.first_column - tile.first_column;
    store(part, {arguments.outputs[output], widths_[output], first});
  }
}

void Finisher::finish(const StepArguments& arguments, const SumScaling& scaling,
                      const Tile<std::int32_t>& tile) const {
  for_each_output(tile, arguments, [&](const Tile<std::int32_t>& part, const Destination& destination) {
    if (requantization_) {
      requantize_sums(*requantization_, epilogue_.table, scaling, part, destination);
    } else if (integer_result_) {
      store_sums(scaling, part, destination);
    } else {
      finish_sums(epilogue_, scaling, part, destination);
    }
  });
}

void Finisher::finish(const StepArguments& arguments, const float* bias, float* sums, Range rows) const {
  for (float* row = sums; bias && row < sums + rows.size() * columns_; row += columns_)
    simd::binary(simd::Binary::Add, row, 1, bias, 1, row, columns_);
  for_each_output(Tile<float>{sums, columns_, rows.begin, rows.size(), 0, columns_}, arguments,
                  [&](const Tile<float>& part, const Destination& destination) {
                    finish_reals(epilogue_, part, destination);
                  });
}

}  // namespace blocq

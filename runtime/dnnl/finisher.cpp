#include "runtime/dnnl/finisher.h"

#include <algorithm>
#include <utility>

#include "base/memory.h"
#include "runtime/dnnl/problem.h"
#include "runtime/dnnl/staging.h"

namespace blocq::onednn {

std::size_t ScratchPlan::reserve(DType type, const Shape& shape, std::int64_t slack) {
  return reserve_bytes((element_count(shape) + slack) * element_size(type));
}

std::size_t ScratchPlan::reserve_bytes(std::size_t bytes) {
  return std::exchange(size_, size_ + round_up(bytes, kCacheLine));
}

Finisher::Finisher(const StepRequest& request, std::int64_t columns)
    : epilogue_(contraction_of(request).common().epilogue),
      requantization_(Requantization::of(request)),
      integer_result_(contraction_of(request).common().integer_result),
      columns_(columns) {
  for (const Operand& output : request.outputs) {
    widths_.push_back(request.outputs.size() == 1 ? columns : output.shape.back());
  }
  strides_ = widths_;
}

std::int64_t Finisher::grain() const { return std::clamp<std::int64_t>(4096 / columns_, 1, kMaxGrain); }

bool Finisher::set_output_stride(std::int64_t elements) {
  if (strides_.size() != 1) return false;
  strides_[0] = elements;
  return true;
}

template <class T, class Store>
void Finisher::for_each_output(Tile<T> tile, const StepArguments& arguments, const Store& store) const {
  for (std::size_t i = 0; i < widths_.size(); ++i) {
    tile.columns = widths_[i];
    store(tile, Destination{arguments.outputs[i], strides_[i], tile.first_column,
                            arguments.inputs + kFirstEpilogueOperand, columns_});
    tile.values += tile.columns;
    tile.first_column += tile.columns;
  }
}

void Finisher::finish(const SumScaling& scaling, const std::int32_t* sums, std::int64_t stride, Range rows,
                      const std::int32_t* row_sums, const StepArguments& arguments) const {
  const Tile<std::int32_t> all{
      sums + rows.begin * stride, stride, rows.begin, rows.size(), 0, columns_, row_sums};
  for_each_output(all, arguments, [&](const Tile<std::int32_t>& tile, const Destination& destination) {
    if (integer_result_) {
      store_sums(scaling, tile, destination);
    } else if (requantization_) {
      requantize_sums(*requantization_, epilogue_.table, scaling, tile, destination);
    } else {
      finish_sums(epilogue_, scaling, tile, destination);
    }
  });
}

void Finisher::finish(const float* bias, float* sums, Range rows, const StepArguments& arguments) const {
  for (std::int64_t row = rows.begin; bias && row < rows.end; ++row)
    add_reals(bias, sums + row * columns_, columns_);
  const Tile<float> all{sums + rows.begin * columns_, columns_, rows.begin, rows.size(), 0, columns_};
  for_each_output(all, arguments, [&](const Tile<float>& tile, const Destination& destination) {
    finish_reals(epilogue_, tile, destination);
  });
}

}  // namespace blocq::onednn

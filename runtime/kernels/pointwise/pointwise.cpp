#include "runtime/kernels/pointwise/pointwise.h"

#include <algorithm>

#include "base/memory.h"
#include "base/parallel.h"
#include "runtime/kernels/epilogue/look_up.h"
#include "runtime/kernels/epilogue/program.h"

namespace blocq {
namespace {

constexpr std::int64_t kElementsWorthAThread = 1 << 14;

// Every function of one 8-bit input to 8 bits is a table.
std::optional<LookupTable> as_table(const PointwiseParams& params) {
  if (!params.input || !params.epilogue.output || params.epilogue.operand_count() > 0) return std::nullopt;
  Tensor every_byte(params.input->type, {256});
  for (int byte = 0; byte < 256; ++byte)
    every_byte.data<std::uint8_t>()[byte] = static_cast<std::uint8_t>(byte);
  const Tensor results = FusedPointwise(params).evaluate(std::vector{every_byte})[0];
  LookupTable table{results.type()};
  std::copy_n(results.data<std::uint8_t>(), table.bytes.size(), table.bytes.begin());
  return table;
}

class TableStep final : public Step {
 public:
  TableStep(const LookupTable& table, std::int64_t count) : table_(table), count_(count) {}

  std::string kernel() const override { return "blocq:table"; }

  void run(const StepArguments& arguments) const override {
    parallel_for(count_, 4 * kElementsWorthAThread, [&](std::int64_t begin, std::int64_t end) {
      look_up(table_, static_cast<const std::uint8_t*>(arguments.inputs[0]) + begin,
              static_cast<std::uint8_t*>(arguments.outputs[0]) + begin, end - begin);
    });
  }

 private:
  LookupTable table_;
  std::int64_t count_;
};

// An axis of the result, and how far each input moves along it.
struct Axis {
  std::int64_t size = 1;
  std::vector<std::int64_t> strides;
};

// Innermost first, at least two, with neighbours merged where every input allows it.
std::vector<Axis> merged_axes(const std::vector<Shape>& inputs, const Shape& output) {
  std::vector<Axis> axes;
  std::vector<std::int64_t> extents(inputs.size(), 1);
  for (std::size_t index = output.size(); index-- > 0;) {
    if (output[index] == 1) continue;
    Axis axis{output[index]};
    bool merges = !axes.empty();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      axis.strides.push_back(inputs[i][index] == 1 ? 0 : extents[i]);
      extents[i] *= inputs[i][index];
      merges = merges && axis.strides[i] == axes.back().strides[i] * axes.back().size;
    }
    if (merges) {
      axes.back().size *= axis.size;
    } else {
      axes.push_back(std::move(axis));
    }
  }
  while (axes.size() < 2) axes.push_back({1, std::vector<std::int64_t>(inputs.size())});
  return axes;
}

class PointwiseStep final : public Step {
 public:
  PointwiseStep(PointwiseParams params, const std::vector<Shape>& inputs, const Shape& output)
      : params_(std::move(params)),
        program_(params_.epilogue),
        axes_(merged_axes(inputs, output)),
        count_(element_count(output)) {
    for (const EpilogueStep& step : params_.epilogue.steps) {
      if (const auto* combine = std::get_if<Combine>(&step))
        operand_types_.push_back(stored_type(combine->operand));
    }
  }

  std::string kernel() const override { return "blocq:pointwise"; }

  void run(const StepArguments& arguments) const override {
    const std::int64_t columns = axes_[0].size;
    const std::int64_t rows = axes_[1].size;
    if (count_ == columns) {
      return parallel_for(columns, kElementsWorthAThread, [&](std::int64_t begin, std::int64_t end) {
        compute(arguments, 0, {0, 1}, {begin, end});
      });
    }
    parallel_for(
        count_ / columns, kElementsWorthAThread / columns, [&](std::int64_t begin, std::int64_t end) {
          for (std::int64_t matrix = begin / rows; matrix * rows < end; ++matrix) {
            compute(arguments, matrix,
                    {std::max<std::int64_t>(begin - matrix * rows, 0), std::min(end - matrix * rows, rows)},
                    {0, columns});
          }
        });
  }

 private:
  // The two innermost axes form a matrix, and the others count matrices.
  MatrixView matrix_of(const StepArguments& arguments, std::size_t input, std::int64_t matrix,
                       DType type) const {
    std::int64_t offset = 0;
    for (std::size_t axis = 2; axis < axes_.size(); ++axis) {
      offset += matrix % axes_[axis].size * axes_[axis].strides[input];
      matrix /= axes_[axis].size;
    }
    return {MatrixView{arguments.inputs[input]}.from(0, offset, type).data, axes_[1].strides[input],
            axes_[0].strides[input]};
  }

  void compute(const StepArguments& arguments, std::int64_t matrix, Range rows, Range columns) const {
    const auto input = [&](std::size_t index, DType type) {
      return matrix_of(arguments, index, matrix, type).from(rows.begin, columns.begin, type);
    };
    const std::int64_t position = (matrix * axes_[1].size + rows.begin) * axes_[0].size + columns.begin;
    BlockOutput output{static_cast<std::byte*>(arguments.outputs[0]) +
                           position * element_size(params_.epilogue.result_type()),
                       axes_[0].size};
    for (std::size_t i = 0; i < operand_types_.size(); ++i)
      output.operands[i] = input(i + 1, operand_types_[i]);
    program_.run(input(0, stored_type(params_.input)), params_.input, rows.size(), columns.size(), output);
  }

  PointwiseParams params_;
  EpilogueProgram program_;
  std::vector<DType> operand_types_;
  std::vector<Axis> axes_;
  std::int64_t count_;
};

}  // namespace

std::unique_ptr<Step> make_pointwise_step(const PointwiseParams& params, const std::vector<Shape>& inputs,
                                          const Shape& output) {
  if (const std::optional<LookupTable> table = as_table(params))
    return std::make_unique<TableStep>(*table, element_count(output));
  return std::make_unique<PointwiseStep>(params, inputs, output);
}

}  // namespace blocq

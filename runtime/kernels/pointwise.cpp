#include "runtime/kernels/pointwise.h"

#include <algorithm>

#include "base/memory.h"
#include "base/parallel.h"
#include "runtime/kernels/interleave.h"
#include "runtime/kernels/real_block.h"
#include "simd/quantize.h"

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
      : params_(std::move(params)), axes_(merged_axes(inputs, output)), count_(element_count(output)) {}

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
    RealBlock::cover(
        rows.size(), columns.size(), [&](RealBlock& block, std::int64_t row, std::int64_t column) {
          row += rows.begin;
          column += columns.begin;
          const auto input = [&](std::size_t index, DType type) {
            return matrix_of(arguments, index, matrix, type).from(row, column, type);
          };
          const std::int64_t position = (matrix * axes_[1].size + row) * axes_[0].size + column;
          block.load(input(0, stored_type(params_.input)), params_.input);
          block.finish(
              params_.epilogue, [&](std::size_t operand, DType type) { return input(operand + 1, type); },
              static_cast<std::byte*>(arguments.outputs[0]) +
                  position * element_size(params_.epilogue.result_type()),
              axes_[0].size);
        });
  }

  PointwiseParams params_;
  std::vector<Axis> axes_;
  std::int64_t count_;
};

class InterleavingStep final : public Step {
 public:
  InterleavingStep(PointwiseParams params, const Shape& shape)
      : params_(std::move(params)),
        batch_(shape[0]),
        channels_(shape[1]),
        pixels_(element_count(shape) / (batch_ * channels_)) {}

  std::string kernel() const override { return "blocq:pointwise+reorder"; }

  void run(const StepArguments& arguments) const override {
    const std::int64_t stretches = divide_up(pixels_, kStretch);
    parallel_for(batch_ * stretches, kElementsWorthAThread / (kStretch * channels_),
                 [&](std::int64_t begin, std::int64_t end) {
                   for (std::int64_t task = begin; task < end; ++task)
                     convert(arguments, task / stretches, task % stretches * kStretch);
                 });
  }

 private:
  static constexpr std::int64_t kStretch = 2048;

  void convert(const StepArguments& arguments, std::int64_t image, std::int64_t first_pixel) const {
    const std::int64_t pixels = std::min(kStretch, pixels_ - first_pixel);
    std::array<std::uint8_t, kMostInterleavedPlanes * kStretch> planes;
    const MatrixView input = MatrixView{arguments.inputs[0], pixels_}.from(image * channels_, first_pixel,
                                                                           stored_type(params_.input));
    const Epilogue& epilogue = params_.epilogue;
    if (!params_.input && epilogue.steps.empty() && !epilogue.table && epilogue.output &&
        epilogue.output->type == DType::UInt8) {
      // In one pass, the divisions overlap the wait for an input that is rarely in cache.
      for (std::int64_t channel = 0; channel < channels_; ++channel) {
        simd::quantize(static_cast<const float*>(input.data) + channel * pixels_, epilogue.output->scale,
                       epilogue.output->zero_point, &planes[channel * kStretch], pixels);
      }
    } else {
      RealBlock::cover(channels_, pixels, [&](RealBlock& block, std::int64_t channel, std::int64_t pixel) {
        block.load(input.from(channel, pixel, stored_type(params_.input)), params_.input);
        block.finish(
            epilogue, [](std::size_t, DType) { return MatrixView(); }, &planes[channel * kStretch + pixel],
            kStretch);
      });
    }
    interleave(
        planes.data(), kStretch, channels_, pixels,
        static_cast<std::uint8_t*>(arguments.outputs[0]) + (image * pixels_ + first_pixel) * channels_);
  }

  PointwiseParams params_;
  std::int64_t batch_;
  std::int64_t channels_;
  std::int64_t pixels_;
};

}  // namespace

std::unique_ptr<Step> make_pointwise_step(const PointwiseParams& params, const std::vector<Shape>& inputs,
                                          const Shape& output) {
  if (const std::optional<LookupTable> table = as_table(params))
    return std::make_unique<TableStep>(*table, element_count(output));
  return std::make_unique<PointwiseStep>(params, inputs, output);
}

std::unique_ptr<Step> make_interleaving_step(const PointwiseParams& params, const StepRequest& request) {
  const Shape& shape = request.inputs[0].shape;
  if (request.inputs.size() > 1 || !params.epilogue.output || shape.size() < 3 || shape[1] < 2 ||
      shape[1] > kMostInterleavedPlanes) {
    return nullptr;
  }
  return std::make_unique<InterleavingStep>(params, shape);
}

}  // namespace blocq

#include "runtime/kernels/recurrent/recurrence.h"

#include <algorithm>

#include "ops/quantize/arithmetic.h"
#include "ops/recurrent/recurrence.h"
#include "ops/recurrent/sweep.h"
#include "runtime/kernels/product/float_panels.h"
#include "runtime/kernels/product/panel_product.h"
#include "runtime/kernels/recurrent/byte_loops.h"
#include "runtime/step/scratch_plan.h"

namespace blocq::own {
namespace {

/// Threads synchronize in every time step, so each needs this much work in one.
constexpr std::int64_t kMacsPerThread = 1 << 16;

/// Shares the work among threads. A subclass multiplies by the panels of the hidden state's weight, ONNX's R.
class RecurrenceStep : public Step {
 public:
  std::size_t scratch_bytes() const final { return op_.params().directions() * scratch_.size(); }

  void run(const StepArguments& arguments) const final {
    const auto floats = [&](std::size_t index) { return input<float>(arguments, index); };
    SweepTensors<float> tensors{floats(kSequence),
                                input<std::int64_t>(arguments, kLengths),
                                floats(Recurrence::kResetBias),
                                floats(kInitialHidden),
                                floats(kInitialCell),
                                floats(kPeepholes)};
    for (std::size_t i = 0; i < op_.spec().output_count; ++i)
      tensors.outputs.at(i) = static_cast<float*>(arguments.outputs[i]);
    const auto run_direction = [&](int direction) {
      Pass pass{arguments, direction, arguments.scratch + direction * scratch_.size()};
      sweep<float>(op_.params(), sizes_, direction, tensors,
                   {pass.at<float>(states_), pass.at<float>(sums_), stride_},
                   [&](const float* rows, Range columns) {
                     multiply(pass, rows, columns);
                     if (columns.end == sizes_.width) pass.backwards = !pass.backwards;
                   });
    };
    if (directions_apart_) return parallel_parts(2, run_direction);
    for (int direction = 0; direction < op_.params().directions(); ++direction) run_direction(direction);
  }

 protected:
  /// One direction of one call.
  struct Pass {
    const StepArguments& arguments;
    std::int64_t direction;
    std::byte* scratch;
    /// Each time step reads the panels in the opposite order to the last, so that it begins with those still
    /// in cache.
    bool backwards = false;

    template <class T>
    T* at(std::size_t offset) const {
      return reinterpret_cast<T*>(scratch + offset);
    }
  };

  explicit RecurrenceStep(const StepRequest& request)
      : owner_(request.op),
        op_(dynamic_cast<const Recurrence&>(*owner_)),
        sizes_(op_.sizes(request.inputs[kSequence].shape)),
        stride_(round_up(sizes_.width, kPanelColumns)),
        states_(scratch_.reserve(DType::Float32, {2, sizes_.batch, sizes_.size})),
        sums_(scratch_.reserve(DType::Float32, {sizes_.batch, stride_})),
        input_count_(request.inputs.size()) {
    const std::int64_t macs_of_step = sizes_.batch * sizes_.size * sizes_.width;
    const bool fills_more_threads =
        std::min<std::int64_t>(request.threads, macs_of_step / kMacsPerThread) > 3;
    directions_apart_ = op_.params().directions() == 2 && request.threads > 1 && !fills_more_threads &&
                        sizes_.steps >= divide_up(kMacsPerThread, macs_of_step);
  }

  /// The HiddenProduct that sweep() calls: `rows` times these columns of the weight.
  virtual void multiply(const Pass& pass, const float* rows, Range columns) const = 0;

  template <class T>
  const T* input(const StepArguments& arguments, std::size_t index) const {
    return index < input_count_ ? static_cast<const T*>(arguments.inputs[index]) : nullptr;
  }

  /// Calls `visit` with those of `columns` that lie in each block of panels.
  template <class Visit>
  void for_each_block(const Pass& pass, Range columns, const Visit& visit) const {
    const std::int64_t first = columns.begin / kBlockColumns;
    parallel_for(
        divide_up(columns.end, kBlockColumns) - first,
        divide_up(kMacsPerThread, sizes_.batch * sizes_.size * kBlockColumns),
        [&](std::int64_t begin, std::int64_t end) {
          for (std::int64_t i = begin; i < end; ++i) {
            const std::int64_t start = (first + (pass.backwards ? begin + end - 1 - i : i)) * kBlockColumns;
            visit(Range{std::max(start, columns.begin), std::min(start + kBlockColumns, columns.end)});
          }
        });
  }

  OpPtr owner_;
  const Recurrence& op_;
  RecurrentSizes sizes_;
  /// Between rows of sums: the width in whole panels.
  std::int64_t stride_;
  /// The layout of one direction's scratch.
  ScratchPlan scratch_;
  std::size_t states_;
  std::size_t sums_;

 private:
  std::size_t input_count_;
  bool directions_apart_ = false;
};

class FloatRecurrenceStep final : public RecurrenceStep {
 public:
  explicit FloatRecurrenceStep(const StepRequest& request)
      : RecurrenceStep(request),
        spare_sums_(scratch_.reserve(DType::Float32, {sizes_.batch, kBlockColumns})) {}

  std::string kernel() const override { return "blocq:recurrence:float"; }

 private:
  static_assert(float_panels::kPanel == kPanelColumns);

  void multiply(const Pass& pass, const float* rows, Range columns) const override {
    const std::int64_t depth = sizes_.size;
    const float* panels =
        input<float>(pass.arguments, Recurrence::kWeights) + pass.direction * stride_ * depth;
    for_each_block(pass, columns, [&](Range block) {
      // Only the first block can begin within a panel, whose earlier columns must not be overwritten.
      const std::int64_t skipped = block.begin % kPanelColumns;
      float* sums = pass.at<float>(sums_) + block.begin;
      float* spare = pass.at<float>(spare_sums_);
      float_panels::multiply_dense({.rows = sizes_.batch,
                                    .columns = skipped + block.size(),
                                    .taps = 1,
                                    .depth = depth,
                                    .data = rows,
                                    .data_row_stride = depth,
                                    .weights = panels + (block.begin - skipped) * depth,
                                    .panel_stride = depth * kPanelColumns,
                                    .sums = skipped > 0 ? spare : sums,
                                    .sums_stride = skipped > 0 ? kBlockColumns : stride_});
      for (std::int64_t row = 0; skipped > 0 && row < sizes_.batch; ++row)
        std::copy_n(spare + row * kBlockColumns + skipped, block.size(), sums + row * stride_);
    });
  }

  std::size_t spare_sums_;
};

/// Only an LSTM is quantized, so a product always has all the columns.
class ByteRecurrenceStep final : public RecurrenceStep {
 public:
  explicit ByteRecurrenceStep(const StepRequest& request)
      : RecurrenceStep(request),
        micro_(best_microkernel(cpu_features(request.target.isa))),
        row_bytes_(round_up(sizes_.size, kStepBytes)),
        // A row's last step may read on into the next row, or the slack. The weights are zeros there.
        codes_(scratch_.reserve(DType::UInt8, {3, sizes_.batch, sizes_.size}, kStepBytes)),
        row_sums_(scratch_.reserve(DType::Int32, {sizes_.batch})),
        raw_sums_(scratch_.reserve(DType::Int32, {sizes_.batch, stride_})),
        column_sums_(op_.params().directions() * stride_) {
    const std::vector<std::uint8_t> ones(row_bytes_, 1);
    const std::vector<std::uint8_t> zeros(row_bytes_);
    const auto* panels = request.inputs[Recurrence::kWeights].constant.data<std::byte>();
    for (std::int64_t column = 0; column < std::ssize(column_sums_); column += kPanelColumns) {
      byte_loops().multiply({ones.data(), zeros.data(), row_bytes_ / kStepBytes},
                            panels + column * row_bytes_, &column_sums_[column]);
    }
  }

  std::string kernel() const override {
    return str("blocq:recurrence:", micro_.has(Arithmetic::Quads) ? micro_.name : "nibbles");
  }

 private:
  /// The codes are kept whole, and as their two nibbles.
  enum Plane : std::uint8_t { kWhole, kLow, kHigh };

  std::uint8_t* codes_of(const Pass& pass, Plane plane, std::int64_t row) const {
    return pass.at<std::uint8_t>(codes_) + (plane * sizes_.batch + row) * sizes_.size;
  }

  void multiply(const Pass& pass, const float* rows, Range columns) const override {
    const ByteLoops& loops = byte_loops();
    const std::int64_t depth = sizes_.size;
    const Quantization data = quantize_dynamically(rows, codes_of(pass, kWhole, 0), sizes_.batch * depth);
    auto* row_sums = pass.at<std::int32_t>(row_sums_);
    for (std::int64_t row = 0; row < sizes_.batch; ++row) {
      row_sums[row] = loops.split(codes_of(pass, kWhole, row), depth, codes_of(pass, kLow, row),
                                  codes_of(pass, kHigh, row)) -
                      data.zero_point * static_cast<std::int32_t>(depth);
    }
    for_each_block(pass, columns, [&](Range block) {
      multiply_codes(pass, loops, block);
      const std::int64_t first = pass.direction * sizes_.width + block.begin;
      for (std::int64_t row = 0; row < sizes_.batch; ++row) {
        const std::int64_t offset = row * stride_ + block.begin;
        loops.scale({data.scale, data.zero_point, row_sums[row],
                     &column_sums_[pass.direction * stride_ + block.begin],
                     input<std::int8_t>(pass.arguments, Recurrence::kZeroPoints) + first,
                     input<float>(pass.arguments, Recurrence::kScales) + first},
                    pass.at<std::int32_t>(raw_sums_) + offset, block.size(), pass.at<float>(sums_) + offset);
      }
    });
  }

  void multiply_codes(const Pass& pass, const ByteLoops& loops, Range block) const {
    const std::int64_t steps = row_bytes_ / kStepBytes;
    const std::byte* panels = input<std::byte>(pass.arguments, Recurrence::kWeights) +
                              (pass.direction * stride_ + block.begin) * row_bytes_;
    std::int32_t* sums = pass.at<std::int32_t>(raw_sums_) + block.begin;
    if (micro_.has(Arithmetic::Quads)) {
      return multiply_panels(micro_, {.rows = pass.at<std::byte>(codes_),
                                      .row_stride = sizes_.size,
                                      .row_count = sizes_.batch,
                                      .steps = steps,
                                      .panels = panels,
                                      .panel_count = divide_up(block.size(), kPanelColumns),
                                      .panel_stride = steps * kPanelStepBytes,
                                      .sums = sums,
                                      .sums_stride = stride_});
    }
    for (std::int64_t column = 0; column < block.size(); column += kPanelColumns) {
      for (std::int64_t row = 0; row < sizes_.batch; ++row) {
        loops.multiply({codes_of(pass, kLow, row), codes_of(pass, kHigh, row), steps},
                       panels + column * row_bytes_, sums + row * stride_ + column);
      }
    }
  }

  const Microkernel& micro_;
  /// The depth in whole steps.
  std::int64_t row_bytes_;
  std::size_t codes_;
  std::size_t row_sums_;
  std::size_t raw_sums_;
  std::vector<std::int32_t> column_sums_;
};

}  // namespace

std::unique_ptr<Step> make_recurrence_step(const StepRequest& request) {
  const Operand& weights = request.inputs[Recurrence::kWeights];
  if (weights.type == DType::Float32) return std::make_unique<FloatRecurrenceStep>(request);
  return weights.constant.defined() ? std::make_unique<ByteRecurrenceStep>(request) : nullptr;
}

}  // namespace blocq::own

#include "runtime/kernels/conv1d.h"

#include <algorithm>
#include <numeric>

#include "base/memory.h"
#include "runtime/kernels/epilogue/finisher.h"
#include "runtime/kernels/layer/shared_tasks.h"
#include "runtime/kernels/product/float_panels.h"
#include "runtime/step/layer_shape.h"
#include "runtime/step/packed_weight.h"

namespace blocq::own {
namespace {

using float_panels::kPanel;

/// A task is a band of rows by a block of columns. It has about this many rows for each phase, over which a
/// panel stays in cache.
constexpr std::int64_t kRowsOfPhase = 192;
constexpr std::int64_t kMostBlockRows = 4 * kRowsOfPhase;
constexpr std::int64_t kMostBlockColumns = 4 * kPanel;
constexpr std::int64_t kMacsPerThread = 1 << 16;

Layout panel_layout() { return Layout::parse(str("OWI", kPanel, 'o'), conv_axes(1)); }

Tensor panels_of(PackedWeight& weight) {
  const Layout layout = panel_layout();
  if (weight.packing() && weight.packing()->layout == layout) return weight.stored();
  return *weight.form<Tensor>({}, layout.text(), [&] { return pack(weight.logical(), layout); });
}

/// Pixels of the result that meet the same taps, if the input is long enough. A forward conv has one such
/// phase, and a transposed one as many as its stride.
struct Phase {
  /// The phase's pixels seen as a forward conv of their own, whose tap j is the weight's first_tap + j *
  /// tap_step.
  WindowAxis window;
  std::int64_t first_tap = 0;
  std::int64_t tap_step = 1;
};

Phase forward_phase(WindowAxis axis, Range pixels) {
  axis.pad_begin -= pixels.begin * axis.stride;
  axis.output = pixels.size();
  return {axis};
}

/// Tap k takes input i to pixel i * stride + k * dilation - pad_begin, so later inputs meet earlier taps.
Phase transposed_phase(const WindowAxis& axis, Range pixels) {
  const std::int64_t common = std::gcd(axis.stride, axis.dilation);
  Phase phase{{.input = axis.input,
               .output = divide_up(pixels.size(), axis.stride),
               .kernel = 0,
               .dilation = axis.dilation / common},
              0,
              -axis.stride / common};
  for (std::int64_t tap = axis.kernel - 1; tap >= std::max<std::int64_t>(axis.kernel + phase.tap_step, 0);
       --tap) {
    const std::int64_t distance = pixels.begin + axis.pad_begin - tap * axis.dilation;
    if (distance % axis.stride != 0) continue;
    phase.first_tap = tap;
    phase.window.kernel = tap / -phase.tap_step + 1;
    phase.window.pad_begin = -distance / axis.stride;
  }
  return phase;
}

class Conv1dStep final : public Step {
 public:
  explicit Conv1dStep(const StepRequest& request)
      : shape_(LayerShape::of(request)),
        axis_(shape_.volume.width),
        transposed_(dynamic_cast<const FusedConv&>(*request.op).params().transposed),
        phases_(transposed_ ? axis_.stride : 1),
        panels_(panels_of(*request.weight)),
        scales_(request, shape_.outputs),
        finisher_(request, shape_.outputs),
        block_columns_(std::min(round_up(shape_.outputs, kPanel), kMostBlockColumns)),
        column_blocks_(divide_up(shape_.outputs, block_columns_)) {
    const double macs = static_cast<double>(shape_.rows() * shape_.outputs) *
                        static_cast<double>(shape_.group_inputs() * divide_up(axis_.kernel, phases_));
    parts_ = static_cast<int>(
        std::clamp<double>(macs / kMacsPerThread, 1, std::min(request.threads, SharedTasks::kMostParts)));
    const std::int64_t most_rows = std::min(phases_, kMostBlockRows / kRowsOfPhase) * kRowsOfPhase;
    bands_ =
        std::min(round_up(divide_up(axis_.output, most_rows), divide_up<std::int64_t>(parts_, shape_.batch)),
                 axis_.output);
  }

  std::string kernel() const override { return std::string(kFloatConv1d); }
  std::string kernel_layout() const override { return panel_layout().text(); }
  bool set_output_stride(std::int64_t elements) override { return finisher_.set_output_stride(elements); }
  std::size_t thread_scratch_bytes() const override {
    return (divide_up(axis_.output, bands_) * block_columns_ + kColumnSlack) * sizeof(float);
  }

  void run(const StepArguments& arguments) const override {
    const std::int64_t blocks = shape_.batch * bands_ * column_blocks_;
    const std::int64_t each = divide_up<std::int64_t>(blocks, parts_);
    SharedTasks tasks(parts_, each);
    parallel_parts(parts_, [&](int part) {
      while (const std::optional<SharedTasks::Task> task = tasks.next(part)) {
        const std::int64_t block = task->part * each + task->index;
        if (block < blocks) run_block(arguments, block, arguments.scratch_of_part<float>(part));
      }
    });
  }

 private:
  void run_block(const StepArguments& arguments, std::int64_t block, float* sums) const {
    const std::int64_t column = block % column_blocks_ * block_columns_;
    const Range pixels = share_of(axis_.output, block / column_blocks_ % bands_, bands_);
    const std::int64_t image = block / column_blocks_ / bands_;
    const std::int64_t panel_stride = axis_.kernel * shape_.group_inputs() * kPanel;
    float_panels::Product whole{.columns = std::min(block_columns_, shape_.outputs - column),
                                .depth = shape_.group_inputs(),
                                .data = static_cast<const float*>(arguments.inputs[kData]) +
                                        image * axis_.input * shape_.inputs +
                                        (shape_.groups > 1 ? column : 0),
                                .weights = panels_.data<float>() + column / kPanel * panel_stride,
                                .panel_stride = panel_stride,
                                .bias = scales_.scaling(arguments).bias + column,
                                .sums_stride = std::min(phases_, pixels.size()) * block_columns_};
    for (std::int64_t i = 0; i < std::min(phases_, pixels.size()); ++i) {
      whole.sums = sums + i * block_columns_;
      run_phase(transposed_ ? transposed_phase(axis_, {pixels.begin + i, pixels.end})
                            : forward_phase(axis_, pixels),
                whole);
    }
    finisher_.finish(arguments, Tile<float>{sums, block_columns_, image * axis_.output + pixels.begin,
                                            pixels.size(), column, whole.columns});
  }

  /// Cuts the phase where a tap enters or leaves the input, so that padding is neither stored nor multiplied.
  void run_phase(const Phase& phase, const float_panels::Product& whole) const {
    const WindowAxis& window = phase.window;
    const std::int64_t tap_floats = whole.depth * kPanel;
    const auto first_row_with = [&](std::int64_t tap, std::int64_t at_input) {
      return divide_up(at_input + window.pad_begin - tap * window.dilation, window.stride);
    };
    for (std::int64_t row = 0; row < window.output;) {
      const Range taps = window.taps_within(row, 0, window.input);
      std::int64_t end = window.output;
      if (taps.begin > 0) end = std::min(end, first_row_with(taps.begin - 1, 0));
      if (taps.size() > 0) end = std::min(end, first_row_with(taps.end - 1, window.input));
      float_panels::Product product = whole;
      product.rows = end - row;
      product.taps = taps.size();
      product.sums += row * whole.sums_stride;
      if (product.taps > 0) {
        product.data += (window.start(row) + taps.begin * window.dilation) * shape_.inputs;
        product.weights += (phase.first_tap + taps.begin * phase.tap_step) * tap_floats;
        // A stride beyond the input is never used, but could overflow here, so it is clamped.
        product.data_row_stride = std::min(window.stride, window.input) * shape_.inputs;
        product.data_tap_stride = std::min(window.dilation, window.input) * shape_.inputs;
        product.weights_tap_stride = std::max(phase.tap_step, -axis_.kernel) * tap_floats;
      }
      shape_.groups > 1 ? float_panels::multiply_depthwise(product) : float_panels::multiply_dense(product);
      row = end;
    }
  }

  LayerShape shape_;
  WindowAxis axis_;
  bool transposed_;
  std::int64_t phases_;
  Tensor panels_;
  ColumnScales scales_;
  Finisher finisher_;
  std::int64_t block_columns_;
  std::int64_t column_blocks_;
  /// The number of bands in each image.
  std::int64_t bands_ = 1;
  int parts_ = 1;
};

bool takes(const Op& op, DType type, const Shape& weight) {
  const auto* conv = dynamic_cast<const FusedConv*>(&op);
  if (!conv || type != DType::Float32 || weight.size() != 3) return false;
  return conv->params().groups == 1 || (conv->params().groups == weight[0] && weight[1] == 1);
}

class Conv1dCandidate final : public Candidate {
 public:
  std::string name() const override { return std::string(kFloatConv1d); }

  std::optional<Layout> weight_layout(const WeightRequest& weight, const Target& /*target*/) const override {
    return takes(weight.op, weight.type, weight.logical_shape) ? std::optional(panel_layout()) : std::nullopt;
  }

  std::optional<double> cycles(const StepRequest& request, double /*to_beat*/) const override {
    const auto* conv = dynamic_cast<const FusedConv*>(request.op.get());
    if (!conv || !has_constant_weight(request)) return std::nullopt;
    const Operand& weight = request.inputs[kWeight];
    return takes(*conv, weight.type, conv->weight_shape(weight.shape)) ? std::optional(0.0) : std::nullopt;
  }

  std::unique_ptr<Step> make_step(const StepRequest& request) const override {
    return std::make_unique<Conv1dStep>(request);
  }
};

}  // namespace

std::unique_ptr<Candidate> float_conv1d_candidate() { return std::make_unique<Conv1dCandidate>(); }

}  // namespace blocq::own

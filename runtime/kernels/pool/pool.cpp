#include "runtime/kernels/pool/pool.h"

#include <algorithm>
#include <array>

#include "base/memory.h"
#include "runtime/kernels/epilogue/look_up.h"
#include "runtime/kernels/epilogue/program.h"
#include "runtime/kernels/pool/pool_window.h"
#include "runtime/step/volume.h"

namespace blocq {
namespace {

// What one output position covers along one axis.
struct Reach {
  std::int64_t first = 0;
  std::int64_t count = 0;
  /// With the padding, if an average counts that.
  std::int64_t counted = 0;
};

Reach reach_of(const WindowAxis& axis, std::int64_t position, bool count_padding) {
  const Range taps = axis.taps_within(position, 0, axis.input);
  const Range counted =
      count_padding ? axis.taps_within(position, -axis.pad_begin, axis.input + axis.pad_end) : taps;
  return {taps.size() > 0 ? axis.start(position) + taps.begin * axis.dilation : 0, taps.size(),
          counted.size()};
}

class PoolStep final : public Step {
 public:
  PoolStep(const FusedPool& op, const Shape& data)
      : params_(op.params()),
        program_(params_.epilogue),
        volume_(op.geometry(data)),
        batch_(data[0]),
        channels_(data[1]),
        output_stride_(channels_) {}

  std::string kernel() const override {
    return params_.kind == PoolParams::Kind::Max ? "blocq:max_pool" : "blocq:average_pool";
  }

  bool set_output_stride(std::int64_t elements) override {
    output_stride_ = elements;
    return true;
  }

  void run(const StepArguments& arguments) const override {
    constexpr std::int64_t kReadsWorthAThread = 1 << 15;
    const std::int64_t lines = batch_ * volume_.depth.output * volume_.height.output;
    const std::int64_t grain = kReadsWorthAThread / volume_.width.output / volume_.taps() / channels_;
    if (lines >= thread_count()) {
      return parallel_for(lines, grain, [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t line = begin; line < end; ++line) pool_line(arguments, line, {0, channels_});
      });
    }
    // A global pool has one line, so threads share out the channels.
    parallel_for(channels_, std::max(grain * channels_, kReadsWorthAThread / volume_.taps()),
                 [&](std::int64_t begin, std::int64_t end) {
                   for (std::int64_t line = 0; line < lines; ++line) pool_line(arguments, line, {begin, end});
                 });
  }

 private:
  void pool_line(const StepArguments& arguments, std::int64_t line, Range channels) const {
    const bool count_padding = params_.count_include_pad;
    const Reach height = reach_of(volume_.height, line % volume_.height.output, count_padding);
    const Reach depth =
        reach_of(volume_.depth, line / volume_.height.output % volume_.depth.output, count_padding);
    const std::int64_t image = line / volume_.height.output / volume_.depth.output;
    const std::int64_t line_stride = volume_.width.input * channels_;
    const std::int64_t first_pixel =
        ((image * volume_.depth.input + depth.first) * volume_.height.input + height.first) *
        volume_.width.input;
    PoolWindow window{.strides = {volume_.depth.dilation * volume_.height.input * line_stride,
                                  volume_.height.dilation * line_stride, volume_.width.dilation * channels_}};
    const auto window_at = [&](std::int64_t x, std::int64_t channel,
                               std::int64_t count) -> const PoolWindow& {
      const Reach width = reach_of(volume_.width, x, count_padding);
      window.first = MatrixView{arguments.inputs[0], channels_}
                         .from(first_pixel + width.first, channel, stored_type(params_.input))
                         .data;
      window.counts = {depth.count, height.count, width.count};
      window.channels = count;
      window.divisor = static_cast<float>(depth.counted * height.counted * width.counted);
      return window;
    };
    const std::size_t output_size = element_size(params_.epilogue.result_type());
    const auto output_at = [&](std::int64_t x, std::int64_t channel) {
      return static_cast<std::uint8_t*>(arguments.outputs[0]) +
             ((line * volume_.width.output + x) * output_stride_ + channel) * output_size;
    };

    if (params_.picks_bytes() && params_.input) {
      for (std::int64_t x = 0; x < volume_.width.output; ++x) {
        pool_bytes(window_at(x, channels.begin, channels.size()), *params_.input,
                   output_at(x, channels.begin));
      }
      if (const std::optional<LookupTable>& table = params_.epilogue.table)
        look_up_rows(*table, output_at(0, channels.begin), output_stride_, volume_.width.output,
                     channels.size());
      return;
    }
    // As many results as stay in the first-level cache go through the epilogue together.
    constexpr std::int64_t kMostReals = 2048;
    alignas(kCacheLine) std::array<float, kMostReals + kColumnSlack> reals;
    for (std::int64_t channel = channels.begin; channel < channels.end; channel += kMostReals) {
      const std::int64_t count = std::min(kMostReals, channels.end - channel);
      for (std::int64_t x = 0; x < volume_.width.output; x += kMostReals / count) {
        const std::int64_t pixels = std::min(kMostReals / count, volume_.width.output - x);
        for (std::int64_t i = 0; i < pixels; ++i)
          pool_reals(window_at(x + i, channel, count), params_, &reals[i * count]);
        program_.run({reals.data(), count}, std::nullopt, pixels, count,
                     {output_at(x, channel), output_stride_});
      }
    }
  }

  PoolParams params_;
  EpilogueProgram program_;
  Volume volume_;
  std::int64_t batch_;
  std::int64_t channels_;
  std::int64_t output_stride_;
};

}  // namespace

std::unique_ptr<Step> make_pool_step(const FusedPool& op, const Shape& data) {
  return std::make_unique<PoolStep>(op, data);
}

}  // namespace blocq

#include "runtime/kernels/depthwise/depthwise.h"

#include <algorithm>
#include <array>

#include "base/memory.h"
#include "runtime/kernels/depthwise/depthwise_split.h"
#include "runtime/kernels/layer/layer_step.h"
#include "runtime/micro/depthwise_lines.h"

namespace blocq::own {
namespace {

constexpr std::int64_t kMostTaps = 128;
/// Each line of histories covers a strip plus the window's span. With a wider window, most of it would be
/// recorded again for the next strip.
constexpr std::int64_t kMostSpan = 160;
// The image is cut into vertical strips of at most this many channels and output pixels, each done top to
// bottom.
constexpr std::int64_t kStripChannels = DepthwiseSplit::kChannels;
constexpr std::int64_t kStripPixels = 28;

std::int64_t span_of(const WindowAxis& axis) { return (axis.kernel - 1) * axis.dilation + 1; }

/// A strip's width in output pixels, such that the lines of histories under a window stay in the first-level
/// cache.
std::int64_t strip_pixels(const Volume& volume) {
  const bool halved = volume.height.kernel > 3 && volume.width.dilation == 1;
  return std::max<std::int64_t>(kStripPixels / (halved ? 2 : 1) / volume.width.stride, 1);
}

struct DepthwiseWeights {
  Arithmetic arithmetic = Arithmetic::Widened;
  std::int64_t steps_per_line = 0;
  /// [vector of channels][line of the window][step][lane], each in the order of a history.
  Tensor steps;
  /// Per channel, the sum of its weights less their zero point.
  std::vector<std::int32_t> sums;
};

DepthwiseWeights pack_weights(const Layer& layer) {
  const Tensor centred = layer.centred_weight();
  const bool bytes = layer.micro.has(Arithmetic::Quads) && fits_int8(centred);
  const Arithmetic arithmetic = bytes ? Arithmetic::Quads : Arithmetic::Widened;
  const std::int64_t per_step = elements_per_step(arithmetic);
  const std::int64_t bits = 8 * element_bytes(arithmetic);
  const std::int64_t lanes = layer.micro.lanes;
  const std::int64_t height = layer.volume.height.kernel;
  const std::int64_t width = layer.volume.width.kernel;
  const std::int64_t steps = divide_up(width, per_step);
  DepthwiseWeights weights{
      arithmetic, steps, Tensor::zeros(DType::Int32, {divide_up(layer.outputs, lanes), height, steps, lanes}),
      std::vector<std::int32_t>(layer.outputs)};
  const auto* weight = centred.data<std::int16_t>();
  for (std::int64_t channel = 0; channel < layer.outputs; ++channel) {
    for (std::int64_t y = 0; y < height; ++y) {
      for (std::int64_t age = width - 1; age >= 0; --age, ++weight) {
        const std::int64_t step = (channel / lanes * height + y) * steps + age / per_step;
        const std::uint32_t field = static_cast<std::uint32_t>(*weight) & ((1U << bits) - 1);
        weights.steps.data<std::uint32_t>()[step * lanes + channel % lanes] |= field
                                                                               << (age % per_step * bits);
        weights.sums[channel] += *weight;
      }
    }
  }
  return weights;
}

double cycles_of(const Layer& layer) { return static_cast<double>(layer.rows() * layer.outputs); }

class DepthwiseStep final : public LayerStep {
 public:
  DepthwiseStep(const Layer& layer, std::shared_ptr<const DepthwiseWeights> weights)
      : LayerStep(layer, layer.blocked_layout(str(layer.micro.lanes, 'o'))),
        weights_(std::move(weights)),
        height_(layer.volume.height),
        width_(layer.volume.width),
        strips_(divide_up(width_.output, strip_pixels(layer.volume))),
        line_size_(((strip_pixels(layer.volume) - 1) * width_.stride + span_of(width_)) * kStripChannels),
        split_(layer, threads_for(layer, cycles_of(layer))) {
    correct_for_data_zero_point(layer, weights_->sums);
  }

  std::size_t thread_scratch_bytes() const override {
    return height_.kernel * line_size_ * sizeof(std::int32_t);
  }

  void run(const StepArguments& arguments) const override {
    split_.run([&](int part, std::int64_t image, Range y, std::int64_t channel) {
      auto* ring = arguments.scratch_of_part<std::int32_t>(part);
      for (std::int64_t strip = 0; strip < strips_; ++strip) {
        for (std::int64_t first = y.begin; first < std::min(y.begin + height_.dilation, y.end); ++first)
          run_strip(arguments, image, {first, y.end}, share_of(width_.output, strip, strips_), channel, ring);
      }
    });
  }

 private:
  /// Computes every dilation-th line of `y`, since only the windows of those share input lines. `ring` holds
  /// the histories of one window's lines, so each input line is recorded once.
  void run_strip(const StepArguments& arguments, std::int64_t image, Range y, Range x, std::int64_t channel,
                 std::int32_t* ring) const {
    const Arithmetic arithmetic = weights_->arithmetic;
    const std::int64_t channels = std::min(kStripChannels, shape_.outputs - channel);
    const std::int64_t length = (x.size() - 1) * width_.stride + span_of(width_);
    const std::int64_t left = width_.start(x.begin);
    const std::int64_t before = std::clamp<std::int64_t>(-left, 0, length);
    const std::int64_t real_pixels = std::clamp<std::int64_t>(width_.input - left, before, length) - before;
    const auto padding = data_zero_points(arguments, channel);
    const auto record = [&](std::int64_t input_y, std::int32_t* histories) {
      HistoryLine line{nullptr, shape_.inputs, channels, before, 0, length, width_.dilation, padding.data()};
      if (input_y >= 0 && input_y < height_.input && real_pixels > 0) {
        line.input = data(arguments) +
                     ((image * height_.input + input_y) * width_.input + left + before) * shape_.inputs +
                     channel;
        line.real_pixels = real_pixels;
      }
      micro_.record_histories(arithmetic, line, histories);
    };

    std::array<const std::int32_t*, kMostTaps> steps;
    const std::int64_t step_count = height_.kernel * weights_->steps_per_line;
    const DepthwiseLine line{
        {steps.data(), static_cast<std::size_t>(step_count)},       length, width_.stride, x.size(), channels,
        weights_->steps.data<std::int32_t>() + channel * step_count};
    alignas(kCacheLine) std::array<std::int32_t, kStripPixels * kStripChannels + kColumnSlack> sums;
    const SumScaling sum_scaling = scaling(arguments);
    Tile<std::int32_t> tile{.values = sums.data(),
                            .stride = round_up(channels, 16),
                            .first_column = channel,
                            .columns = channels};
    const std::int64_t slot_size = length * tile.stride;
    const std::int64_t shift = std::min(height_.stride, height_.kernel);

    for (std::int64_t output_y = y.begin, top_slot = 0; output_y < y.end; output_y += height_.dilation) {
      auto step = steps.begin();
      for (std::int64_t tap_y = 0, slot = top_slot; tap_y < height_.kernel;
           ++tap_y, slot = slot + 1 == height_.kernel ? 0 : slot + 1) {
        std::int32_t* histories = ring + slot * slot_size;
        if (output_y == y.begin || tap_y >= height_.kernel - shift)
          record(height_.start(output_y) + tap_y * height_.dilation, histories);
        for (std::int64_t tap_x = width_.kernel - 1; tap_x >= 0; tap_x -= elements_per_step(arithmetic))
          *step++ = histories + tap_x * width_.dilation * micro_.lanes;
      }
      top_slot += top_slot + shift < height_.kernel ? shift : shift - height_.kernel;

      if (tile.rows == 0) tile.first_row = (image * height_.output + output_y) * width_.output + x.begin;
      micro_.multiply_histories(arithmetic, line, &sums[tile.rows * tile.stride], tile.stride);
      tile.rows += x.size();
      // Whole lines follow each other in the output, so short ones can go to the epilogue together.
      if (strips_ > 1 || height_.dilation > 1 || tile.rows + x.size() > kStripPixels ||
          output_y + 1 == y.end) {
        finish(arguments, sum_scaling, tile);
        tile.rows = 0;
      }
    }
  }

  std::shared_ptr<const DepthwiseWeights> weights_;
  WindowAxis height_;
  WindowAxis width_;
  std::int64_t strips_;
  std::int64_t line_size_;
  DepthwiseSplit split_;
};

}  // namespace

bool suits_depthwise(const LayerShape& shape) {
  const Volume& volume = shape.volume;
  return shape.is_depthwise() && volume.is_flat() && volume.taps() <= kMostTaps &&
         span_of(volume.width) <= kMostSpan;
}

Driver depthwise_driver() {
  return {"depthwise",
          [](const Layer& layer, double /*to_beat*/) {
            return suits_depthwise(layer) ? std::optional(cycles_of(layer)) : std::nullopt;
          },
          [](const Layer& layer) {
            return std::make_unique<DepthwiseStep>(
                layer, layer.derived<DepthwiseWeights>("depthwise", [&] { return pack_weights(layer); }));
          }};
}

}  // namespace blocq::own

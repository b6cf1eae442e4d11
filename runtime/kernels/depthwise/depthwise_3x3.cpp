#include "runtime/kernels/depthwise/depthwise_3x3.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "runtime/kernels/depthwise/depthwise.h"
#include "runtime/kernels/depthwise/depthwise_split.h"
#include "runtime/kernels/layer/layer_step.h"
#include "runtime/micro/depthwise_3x3_lines.h"

namespace blocq::own {
namespace {

constexpr std::int64_t kChannels = DepthwiseSplit::kChannels;

struct Weights {
  /// One for each block of 64 channels. Empty with VNNI if some weight does not fit int8.
  std::vector<ColumnWeights> blocks;
  std::vector<std::int32_t> sums;
};

using Filter = std::span<const std::int16_t, 9>;
// One channel's share of ColumnWeights.
using Lanes = std::array<std::array<std::uint32_t, 3>, 2>;

Lanes as_columns(Filter filter) {
  Lanes lanes{};
  for (std::size_t tap = 0; tap < filter.size(); ++tap) {
    const std::uint32_t field = std::uint32_t{static_cast<std::uint8_t>(filter[tap])} << (tap / 3 * 8);
    lanes[0][tap % 3] |= field;
    lanes[1][tap % 3] |= field << 8;
  }
  return lanes;
}

Lanes as_pairs(Filter filter) {
  const auto pair = [](std::uint16_t low, std::uint16_t high) { return std::uint32_t{high} << 16 | low; };
  return {{{pair(filter[0], filter[3]), pair(filter[1], filter[4]), pair(filter[2], filter[5])},
           {pair(filter[6], 0), pair(0, filter[6]), pair(filter[7], filter[8])}}};
}

Weights pack_weights(const Layer& layer) {
  const Tensor centred = layer.centred_weight();
  const Depthwise3x3& loop = *layer.micro.depthwise_3x3;
  const bool vnni = loop.arithmetic == Arithmetic::Quads;
  if (vnni && !fits_int8(centred)) return {};
  Weights weights{std::vector<ColumnWeights>(divide_up(layer.outputs, kChannels))};
  for (std::int64_t channel = 0; channel < layer.outputs; ++channel) {
    const Filter filter(centred.data<std::int16_t>() + channel * Filter::extent, Filter::extent);
    weights.sums.push_back(std::accumulate(filter.begin(), filter.end(), 0));
    const Lanes lanes = vnni ? as_columns(filter) : as_pairs(filter);
    for (std::size_t line = 0; line < 2; ++line) {
      for (std::size_t x = 0; x < 3; ++x) {
        weights.blocks[channel / kChannels].columns[line][x][loop.interleaved_places[channel % kChannels]] =
            static_cast<std::int32_t>(lanes[line][x]);
      }
    }
  }
  return weights;
}

template <class T>
void interleave_in_place(const Depthwise3x3& loop, std::array<T, ByteOutput::kMostColumns>& values) {
  const std::array<T, ByteOutput::kMostColumns> plain = values;
  for (std::size_t channel = 0; channel < plain.size(); channel += 4)
    std::copy_n(&plain[channel], 4, &values[loop.interleaved_places[channel]]);
}

double cycles_of(const Layer& layer) { return static_cast<double>(layer.rows() * layer.outputs) / 2; }

class Depthwise3x3Step final : public LayerStep {
 public:
  Depthwise3x3Step(const Layer& layer, std::shared_ptr<const Weights> weights)
      : LayerStep(layer,
                  layer.micro.depthwise_3x3->arithmetic == Arithmetic::Widened ? "OIWH64o2h" : "OIWH64o4h"),
        weights_(std::move(weights)),
        split_(layer, threads_for(layer, cycles_of(layer))) {
    correct_for_data_zero_point(layer, weights_->sums);
  }

  bool usable() const { return can_store_bytes() && !has_residual(); }

  void run(const StepArguments& arguments) const override {
    split_.run([&](int /*part*/, std::int64_t image, Range y, std::int64_t channel) {
      run_band(arguments, image, y, channel);
    });
  }

 private:
  void run_band(const StepArguments& arguments, std::int64_t image, Range band, std::int64_t channel) const {
    const WindowAxis& height = shape_.volume.height;
    const WindowAxis& width = shape_.volume.width;
    ByteOutput bytes = byte_output(arguments, scaling(arguments),
                                   {.first_row = (image * height.output + band.begin) * width.output,
                                    .first_column = channel,
                                    .columns = std::min(kChannels, shape_.outputs - channel)});
    const Depthwise3x3& loop = *micro_.depthwise_3x3;
    interleave_in_place(loop, bytes.offsets);
    interleave_in_place(loop, bytes.scales);
    interleave_in_place(loop, bytes.biases);
    const std::array<std::uint8_t, kChannels> padding = data_zero_points(arguments, channel);

    const bool vnni = loop.arithmetic == Arithmetic::Quads;
    DepthwiseLines lines{.padding = padding.data(), .width = width};
    for (std::int64_t y = band.begin; y < band.end; y += lines.output_lines) {
      lines.output_lines = vnni && height.stride == 1 && width.stride == 1 && y + 1 < band.end ? 2 : 1;
      lines.output = bytes.output + (y - band.begin) * width.output * bytes.output_stride;
      for (std::int64_t i = 0; i < std::ssize(lines.inputs); ++i) {
        const std::int64_t input_y = height.start(y) + i;
        const bool inside = input_y >= 0 && input_y < height.input;
        lines.inputs[i] =
            inside
                ? data(arguments) + (image * height.input + input_y) * width.input * shape_.inputs + channel
                : padding.data();
        lines.pixel_strides[i] = inside ? shape_.inputs : 0;
      }
      loop.convolve(lines, weights_->blocks[channel / kChannels], bytes);
    }
    apply_table(bytes, band.size() * width.output);
  }

  std::shared_ptr<const Weights> weights_;
  DepthwiseSplit split_;
};

std::optional<double> cycles_if_taken(const Layer& layer, double /*to_beat*/) {
  const Volume& volume = layer.volume;
  const bool taken = suits_depthwise(layer) && volume.height.kernel == 3 && volume.width.kernel == 3 &&
                     volume.width.stride <= 2 && volume.height.dilation == 1 && volume.width.dilation == 1;
  return taken ? std::optional(cycles_of(layer)) : std::nullopt;
}

std::unique_ptr<Step> make_step(const Layer& layer) {
  std::shared_ptr<const Weights> weights =
      layer.derived<Weights>("depthwise 3x3", [&] { return pack_weights(layer); });
  if (weights->blocks.empty()) return nullptr;
  auto step = std::make_unique<Depthwise3x3Step>(layer, std::move(weights));
  return step->usable() ? std::move(step) : nullptr;
}

}  // namespace

Driver depthwise_3x3_driver() { return {"depthwise3x3", cycles_if_taken, make_step}; }

}  // namespace blocq::own

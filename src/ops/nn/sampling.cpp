// GridSample, RoiAlign and DeformConv, which read their input between its pixels.

#include <cmath>
#include <limits>

#include "base/dtype.h"
#include "ir/registry.h"
#include "ops/nn/channels.h"
#include "ops/nn/convolution.h"
#include "ops/nn/float_op.h"
#include "ops/nn/stencil.h"
#include "ops/support/shapes.h"

namespace blocq {
namespace {

class GridSample final : public FloatOp<GridSample> {
 public:
  explicit GridSample(OpReader& reader)
      : padding_(static_cast<Padding>(reader.choice("padding_mode", {"zeros", "border", "reflection"}))),
        align_corners_(reader.flag("align_corners", false)) {
    using enum Sampling::Mode;
    // Opset 20 renamed two of the modes.
    constexpr std::array kModes = {Linear, Linear, Nearest, Cubic, Cubic};
    mode_ = kModes.at(reader.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"}));
    if (padding_ == Padding::Reflection && align_corners_) padding_ = Padding::ReflectionAtCentres;
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    const Shape& data = inputs[0].shape();
    const Shape& grid = inputs[1].shape();
    const std::int64_t rank = Stencil::checked_rank(data);
    if (grid.size() != data.size() || grid[0] != data[0] || grid.back() != rank) {
      fail("the grid ", grid, " does not fit the input ", data);
    }
    return {image_shape(data[0], data[1], {grid.begin() + 1, grid.end() - 1})};
  }

  template <class T>
  void compute(Inputs inputs, Outputs outputs) const {
    const Shape spatial = spatial_shape(inputs[0].shape());
    const std::int64_t plane = element_count(spatial);
    const AxisView view = view_around(outputs[0].shape(), 1);
    parallel_for(view.outer * view.inner, grain_for(8 * view.size),
                 [&](std::int64_t begin, std::int64_t end) {
                   Stencil stencil;
                   for (std::int64_t point = begin; point < end; ++point) {
                     // The grid lists the last axis first.
                     const T* coordinate = inputs[1].data<T>() + (point + 1) * std::ssize(spatial);
                     stencil.reset();
                     for (const std::int64_t size : spatial)
                       stencil.add_axis(pixel_of(*--coordinate, size), size, mode_, padding_);
                     const std::int64_t first = point / view.inner * view.size;
                     for (std::int64_t channel = first; channel < first + view.size; ++channel) {
                       outputs[0].data<T>()[channel * view.inner + point % view.inner] =
                           stencil.sum(inputs[0].data<T>() + channel * plane);
                     }
                   }
                 });
  }

 private:
  template <class T>
  T pixel_of(T coordinate, std::int64_t size) const {
    return align_corners_ ? (coordinate + 1) / 2 * static_cast<T>(size - 1)
                          : ((coordinate + 1) * static_cast<T>(size) - 1) / 2;
  }

  Sampling::Mode mode_ = Sampling::Mode::Linear;
  Padding padding_;
  bool align_corners_;
};

class RoiAlign final : public FloatOp<RoiAlign> {
 public:
  explicit RoiAlign(OpReader& reader)
      : takes_maximum_(reader.choice("mode", {"avg", "max"}) == 1),
        half_pixel_(reader.opset() >= 16 && reader.choice("coordinate_transformation_mode",
                                                          {"half_pixel", "output_half_pixel"}) == 0),
        bins_{reader.integer("output_height", 1), reader.integer("output_width", 1)},
        sampling_ratio_(reader.integer("sampling_ratio", 0)),
        scale_(reader.number("spatial_scale", 1)) {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_integer(inputs[2], "the batch indices");
    return FloatOp::result_types(inputs.first(2));
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    require_rank(inputs[0], 4);
    if (inputs[1].shape() != Shape{inputs[2].size(), 4}) {
      fail("the regions must have shape [", inputs[2].size(), ", 4], not ", inputs[1].shape());
    }
    return {image_shape(inputs[2].size(), inputs[0].shape()[1], bins_)};
  }

  template <class T>
  void compute(Inputs inputs, Outputs outputs) const {
    const Shape& data = inputs[0].shape();
    const std::int64_t bins = bins_[0] * bins_[1];
    parallel_for(inputs[2].size() * bins, grain_for(16 * data[1]), [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t task = begin; task < end; ++task) {
        const std::int64_t region = task / bins;
        const T* box = inputs[1].data<T>() + region * 4;
        const T* image = inputs[0].data<T>() + normalize_index(integer_at(inputs[2], region), data[0]) *
                                                   data[1] * data[2] * data[3];
        pool_bin(image, data, samples(box[1], box[3], task % bins / bins_[1], bins_[0]),
                 samples(box[0], box[2], task % bins_[1], bins_[1]),
                 outputs[0].data<T>() + region * data[1] * bins + task % bins);
      }
    });
  }

 private:
  static constexpr double kMaxSamples = 1024;

  /// Where one bin is sampled along one axis.
  template <class T>
  std::vector<double> samples(T from, T to, std::int64_t bin, std::int64_t bins) const {
    const T shift = half_pixel_ ? 0.5 : 0;
    const T start = from * scale_ - shift;
    const T length = to * scale_ - shift - start;
    const T size = (half_pixel_ ? length : std::max<T>(length, 1)) / static_cast<T>(bins);
    const double count = sampling_ratio_ > 0 ? static_cast<double>(sampling_ratio_) : std::ceil(size);
    if (!(count <= kMaxSamples))
      fail("a bin would take ", count, " samples along one axis, past the limit of ", kMaxSamples);
    std::vector<double> positions;
    for (int i = 0; i < count; ++i)
      positions.push_back(start + size * (static_cast<double>(bin) + (i + 0.5) / count));
    return positions;
  }

  template <class T>
  void pool_bin(const T* image, const Shape& data, const std::vector<double>& rows,
                const std::vector<double>& columns, T* output) const {
    const auto count = static_cast<T>(rows.size() * columns.size());
    std::vector<T> results(data[1], takes_maximum_ && count > 0 ? std::numeric_limits<T>::lowest() : 0);
    Stencil stencil;
    const auto add_axis = [&](double position, std::int64_t size) {
      const auto last = static_cast<double>(size - 1);
      const bool near = position >= -1 && position <= last + 1 && size > 0;
      stencil.add_axis(near ? std::clamp(position, 0.0, last) : position, size, Sampling::Mode::Linear,
                       Padding::Zeros);
    };
    for (const double y : rows) {
      for (const double x : columns) {
        stencil.reset();
        add_axis(y, data[2]);
        add_axis(x, data[3]);
        for (std::int64_t channel = 0; channel < data[1]; ++channel) {
          const T* plane = image + channel * data[2] * data[3];
          T& result = results[channel];
          result = takes_maximum_ ? std::max(result, stencil.largest_term(plane, 4))
                                  : result + stencil.sum(plane) / count;
        }
      }
    }
    for (std::int64_t channel = 0; channel < data[1]; ++channel)
      output[channel * bins_[0] * bins_[1]] = results[channel];
  }

  bool takes_maximum_;
  bool half_pixel_;
  Shape bins_;
  std::int64_t sampling_ratio_;
  float scale_;
};

class DeformConv final : public FloatOp<DeformConv> {
 public:
  explicit DeformConv(OpReader& reader)
      : conv_(Convolution::read(reader, false)), offset_groups_(reader.integer("offset_group", 1)) {}

  bool is_contraction() const override { return true; }
  std::int64_t macs(Inputs inputs) const override {
    return conv_.macs(inputs[kData].shape(), inputs[kWeight].shape());
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    const Shape& data = inputs[kData].shape();
    const std::int64_t rank = Stencil::checked_rank(data);
    const Geometry geometry = conv_.geometry(data, inputs[kWeight].shape());
    if (offset_groups_ < 1 || data[1] % offset_groups_ != 0)
      fail(data[1], " channels cannot be split into ", offset_groups_, " offset groups");
    const std::int64_t points = checked_multiply(offset_groups_, element_count(geometry.kernel));
    for (const auto& [index, channels] :
         {std::pair{kOffsets, checked_multiply(points, rank)}, {kMask, points}}) {
      const Shape expected = image_shape(data[0], channels, geometry.output);
      if (inputs.has(index) && inputs[index].shape() != expected)
        fail("input ", +index, " must have shape ", expected, ", not ", inputs[index].shape());
    }
    require_bias(inputs[kBias], inputs[kWeight].shape()[0]);
    return {conv_.result_shape(data, inputs[kWeight].shape())};
  }

  template <class T>
  void compute(Inputs inputs, Outputs outputs) const {
    const Shape& weight = inputs[kWeight].shape();
    const Geometry geometry = conv_.geometry(inputs[kData].shape(), weight);
    const std::int64_t taps = element_count(geometry.kernel);
    const Product product{weight[0] / conv_.groups, element_count(geometry.output), weight[1] * taps};
    const auto filters = [&](const BlockRequest& request) {
      return Matrix{
          inputs[kWeight], request.item % conv_.groups * product.rows * product.depth, {product.depth}, {1}}(
          request);
    };
    const auto patches = [&](const BlockRequest& request) {
      for (std::int64_t row = request.depth.begin; row < request.depth.end; ++row) {
        sample_row(inputs, geometry, request.item * weight[1] + row / taps, row % taps, request.free,
                   static_cast<T*>(request.buffer) + (row - request.depth.begin) * request.free.size());
      }
      return Block{request.buffer, request.free.size(), false};
    };
    multiply(product, filters, patches, outputs[0]);
    scale_channels(outputs[0], 1, {}, {}, inputs[kBias], outputs[0]);
  }

 private:
  enum Input : std::uint8_t { kData, kWeight, kOffsets, kBias, kMask };

  /// What one tap reads from one plane of the data for a range of output positions.
  template <class T>
  void sample_row(Inputs inputs, const Geometry& geometry, std::int64_t plane, std::int64_t tap,
                  Range positions, T* row) const {
    const std::int64_t count = element_count(geometry.output);
    const std::int64_t point =
        plane / (inputs[kData].shape()[1] / offset_groups_) * element_count(geometry.kernel) + tap;
    const T* values = inputs[kData].data<T>() + plane * element_count(geometry.input);
    const T* offsets = inputs[kOffsets].data<T>() + point * std::ssize(geometry.input) * count;
    const PerAxis tap_strides = strides_of(geometry.kernel);
    const PerAxis output_strides = strides_of(geometry.output);
    Stencil stencil;
    for (std::int64_t position = positions.begin; position < positions.end; ++position) {
      stencil.reset();
      for (std::int64_t axis = 0; axis < std::ssize(geometry.input); ++axis) {
        const std::int64_t pixel =
            position / output_strides[axis] % geometry.output[axis] * geometry.strides[axis] +
            tap / tap_strides[axis] % geometry.kernel[axis] * geometry.dilations[axis] -
            geometry.pads_begin[axis];
        stencil.add_axis(static_cast<double>(pixel) + offsets[axis * count + position], geometry.input[axis],
                         Sampling::Mode::Linear, Padding::Zeros);
      }
      *row++ =
          stencil.sum(values) * (inputs.has(kMask) ? inputs[kMask].data<T>()[point * count + position] : 1);
    }
  }

  Convolution conv_;
  std::int64_t offset_groups_;
};

const OpRegistration kRegistration = {
    {"GridSample", 2, 2, construct<GridSample>},
    {"RoiAlign", 3, 3, construct<RoiAlign>},
    {"DeformConv", 3, 5, construct<DeformConv>},
};

}  // namespace
}  // namespace blocq

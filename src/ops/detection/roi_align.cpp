#include <algorithm>
#include <cmath>
#include <limits>

#include "base/dtype.h"
#include "ir/registry.h"
#include "ops/sampling/stencil.h"
#include "ops/support/float_op.h"
#include "ops/support/grain.h"
#include "ops/support/image.h"

namespace blocq {
namespace {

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

const OpRegistration kRegistration = {{"RoiAlign", 3, 3, construct<RoiAlign>}};

}  // namespace
}  // namespace blocq

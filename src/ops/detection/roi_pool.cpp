#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/registry.h"
#include "ops/support/float_op.h"
#include "ops/support/grain.h"
#include "ops/support/image.h"
#include "ops/support/numbers.h"

namespace blocq {
namespace {

// A region is five numbers: the image's index, then left, top, right and bottom. All four bounds are
// inclusive.
class MaxRoiPool final : public FloatOp<MaxRoiPool> {
 public:
  explicit MaxRoiPool(OpReader& reader)
      : bins_(reader.required<Ints>("pooled_shape")), scale_(reader.number("spatial_scale", 1)) {
    if (bins_.size() != 2 || std::ranges::min(bins_) < 1)
      fail("attribute 'pooled_shape' is ", bins_, ", but must be a height and a width");
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    require_rank(inputs[0], 4);
    const Shape& regions = inputs[1].shape();
    if (regions.size() != 2 || regions[1] != kFields)
      fail("the regions must have shape [count, 5], not ", regions);
    return {image_shape(regions[0], inputs[0].shape()[1], bins_)};
  }

  template <class T>
  void compute(Inputs inputs, Outputs outputs) const {
    const Shape& data = inputs[0].shape();
    const std::int64_t area = data[2] * data[3];
    parallel_for(outputs[0].shape()[0] * data[1], grain_for(area), [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t task = begin; task < end; ++task) {
        const T* region = inputs[1].data<T>() + task / data[1] * kFields;
        const std::int64_t image = normalize_index(saturate<std::int64_t>(region[0]), data[0]);
        const T* plane = inputs[0].data<T>() + (image * data[1] + task % data[1]) * area;
        T* result = outputs[0].data<T>() + task * bins_[0] * bins_[1];
        for (std::int64_t y = 0; y < bins_[0]; ++y) {
          const Range rows = pixels(region[2], region[4], y, bins_[0], data[2]);
          for (std::int64_t x = 0; x < bins_[1]; ++x)
            *result++ = largest(plane, data[3], rows, pixels(region[1], region[3], x, bins_[1], data[3]));
        }
      }
    });
  }

 private:
  static constexpr std::int64_t kFields = 5;

  /// What one bin covers along one axis.
  template <class T>
  Range pixels(T from, T to, std::int64_t bin, std::int64_t bins, std::int64_t size) const {
    const T first = std::round(from * scale_);
    const T each = std::max<T>(std::round(to * scale_) - first + 1, 1) / static_cast<T>(bins);
    const auto inside = [&](T offset) {
      return std::clamp<std::int64_t>(saturate<std::int64_t>(first + offset), 0, size);
    };
    return {inside(std::floor(static_cast<T>(bin) * each)),
            inside(std::ceil(static_cast<T>(bin + 1) * each))};
  }

  template <class T>
  static T largest(const T* plane, std::int64_t width, Range rows, Range columns) {
    if (rows.end <= rows.begin || columns.end <= columns.begin) return 0;
    T result = -std::numeric_limits<T>::infinity();
    for (std::int64_t y = rows.begin; y < rows.end; ++y) {
      for (std::int64_t x = columns.begin; x < columns.end; ++x)
        result = Larger()(result, plane[y * width + x]);
    }
    return result;
  }

  Shape bins_;
  float scale_;
};

const OpRegistration kRegistration = {{"MaxRoiPool", 2, 2, construct<MaxRoiPool>}};

}  // namespace
}  // namespace blocq

#include <cmath>

#include "base/dtype.h"
#include "ir/registry.h"
#include "ops/sampling/stencil.h"
#include "ops/support/float_op.h"
#include "ops/support/grain.h"
#include "ops/support/image.h"

namespace blocq {
namespace {

/// TensorFlow's operator, channels first. A box is (top, left, bottom, right), from 0 at the first pixel to 1
/// at the last.
class CropAndResize final : public FloatOp<CropAndResize> {
 public:
  explicit CropAndResize(OpReader& reader)
      : takes_nearest_(reader.choice("mode", {"bilinear", "nearest"}) == 1),
        outside_(reader.number("extrapolation_value", 0)) {}

  bool shapes_depend_on(std::size_t input) const override { return input == kCropSize; }

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_integer(inputs[kImageIndices], "the batch indices");
    require_integer(inputs[kCropSize], "the crop size");
    return FloatOp::result_types(inputs.first(2));
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    require_rank(inputs[kImages], 4);
    const std::int64_t boxes = inputs[kImageIndices].size();
    if (inputs[kBoxes].shape() != Shape{boxes, 4})
      fail("the regions must have shape [", boxes, ", 4], not ", inputs[kBoxes].shape());
    const Ints size = integers_of(inputs[kCropSize]);
    if (size.size() != 2 || size[0] < 1 || size[1] < 1)
      fail("the crop size is ", size, ", but must be a height and a width");
    return {image_shape(boxes, inputs[kImages].shape()[1], size)};
  }

  template <class T>
  void compute(Inputs inputs, Outputs outputs) const {
    const Shape& data = inputs[kImages].shape();
    const Shape& result = outputs[0].shape();
    const std::int64_t points = result[2] * result[3];
    parallel_for(result[0] * points, grain_for(8 * data[1]), [&](std::int64_t begin, std::int64_t end) {
      Stencil stencil;
      for (std::int64_t task = begin; task < end; ++task) {
        const std::int64_t crop = task / points;
        const std::int64_t point = task % points;
        const T* box = inputs[kBoxes].data<T>() + crop * 4;
        const std::int64_t image = normalize_index(integer_at(inputs[kImageIndices], crop), data[0]);
        stencil.reset();
        const bool inside =
            add_axis(stencil, position(box[0], box[2], data[2], point / result[3], result[2]), data[2]) &&
            add_axis(stencil, position(box[1], box[3], data[3], point % result[3], result[3]), data[3]);
        for (std::int64_t channel = 0; channel < data[1]; ++channel) {
          outputs[0].data<T>()[(crop * data[1] + channel) * points + point] =
              inside
                  ? stencil.sum(inputs[kImages].data<T>() + (image * data[1] + channel) * data[2] * data[3])
                  : outside_;
        }
      }
    });
  }

 private:
  enum Input : std::uint8_t { kImages, kBoxes, kImageIndices, kCropSize };

  /// The position, in pixels, of sample `index` of `count`. The last is put exactly on the box's edge, so
  /// that rounding cannot move it outside.
  template <class T>
  static T position(T from, T to, std::int64_t pixels, std::int64_t index, std::int64_t count) {
    const auto last = static_cast<T>(pixels - 1);
    if (count == 1) return (from + to) / 2 * last;
    if (index == count - 1) return to * last;
    return from * last + static_cast<T>(index) * ((to - from) * last / static_cast<T>(count - 1));
  }

  /// False if the position is outside the image.
  bool add_axis(Stencil& stencil, double position, std::int64_t pixels) const {
    if (!(position >= 0 && position <= static_cast<double>(pixels - 1))) return false;
    // Unlike the stencil's own nearest mode, a tie goes up.
    stencil.add_axis(takes_nearest_ ? std::round(position) : position, pixels, Sampling::Mode::Linear,
                     Padding::Border);
    return true;
  }

  bool takes_nearest_;
  float outside_;
};

const OpRegistration kRegistration = {{"CropAndResize", 4, 4, construct<CropAndResize>, 1, kMicrosoftDomain}};

}  // namespace
}  // namespace blocq

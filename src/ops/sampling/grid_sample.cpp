#include <array>

#include "ir/registry.h"
#include "ops/sampling/stencil.h"
#include "ops/support/float_op.h"
#include "ops/support/grain.h"
#include "ops/support/image.h"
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

const OpRegistration kRegistration = {{"GridSample", 2, 2, construct<GridSample>}};

}  // namespace
}  // namespace blocq

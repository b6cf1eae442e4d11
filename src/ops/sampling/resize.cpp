// Resize and Upsample.

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/dtype.h"
#include "ir/traits.h"
#include "ops/sampling/resize_kernels.h"
#include "ops/support/checks.h"
#include "ops/support/copy.h"
#include "ops/support/permuted_axes.h"
#include "ops/support/shapes.h"

namespace blocq {
namespace {

class Resize final : public Op {
 public:
  explicit Resize(OpReader& reader) : sampling_(Sampling::read(reader)) {
    if (reader.type() == "Upsample" && reader.opset() < 9) {
      const auto& scales = reader.required<Floats>("scales");
      fixed_scales_ = make_tensor({std::ssize(scales)}, scales);
    }
    if (reader.type() == "Upsample" || reader.opset() < 11) return;
    scales_input_ = 2;
    axes_ = reader.integers("axes");
    extrapolation_value_ = reader.number("extrapolation_value", 0);
    aspect_ = static_cast<Aspect>(
        reader.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}));
  }

  bool shapes_depend_on(std::size_t input) const override { return input >= scales_input_; }

  std::vector<DType> result_types(InputTypes inputs) const override {
    if (sampling_.mode != Sampling::Mode::Nearest) require_numeric(inputs[0]);
    if (type_at(inputs, scales_input_) != DType::Undefined)
      require_floating(inputs[scales_input_], "the scales");
    require_indices(type_at(inputs, kSizesInput), "the sizes");
    return {inputs[0]};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    Shape shape;
    for (const ResizeAxis& axis : resolve(inputs)) shape.push_back(axis.output);
    if (inputs[0].size() == 0 && element_count(shape) > 0)
      fail("cannot resize the empty ", inputs[0].shape(), " to ", shape);
    return {shape};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    ResizeAxes axes = resolve(inputs);
    const bool crops = sampling_.coordinates == Sampling::Coordinates::CropAndResize;
    if (crops) read_roi(inputs[1], axes);
    if (std::ranges::all_of(axes, &ResizeAxis::is_untouched)) {
      copy_elements(inputs[0], outputs[0]);
    } else if (sampling_.mode == Sampling::Mode::Nearest) {
      resize_nearest(sampling_, axes, inputs[0], outputs[0]);
    } else {
      resize_by_interpolation(sampling_, axes, inputs[0], outputs[0]);
    }
    if (crops) extrapolate(sampling_, axes, extrapolation_value_, outputs[0]);
  }

  Traits traits() const override {
    const bool copies = sampling_.mode == Sampling::Mode::Nearest &&
                        sampling_.coordinates != Sampling::Coordinates::CropAndResize;
    return {.movement = copies ? Movement::Rearranges : Movement::No,
            .in_regions = is("Resize") ? InRegions::AsItIs : InRegions::Never,
            .keeps_rank = true};
  }

  std::optional<Restatement> for_permuted_axes(const Ints& order, Inputs inputs) const override {
    if (!is("Resize") || spec().opset < 11) return std::nullopt;
    Restatement result{spec(), {}};
    if (!axes_.empty()) {
      result.spec.attributes.set("axes", permuted_axes(axes_, order));
      return result;
    }
    for (std::size_t input = 1; input <= kSizesInput; ++input) {
      if (!restate_per_axis_lists(result, inputs, input, order)) return std::nullopt;
    }
    return result;
  }

 private:
  enum class Aspect : std::uint8_t { Stretch, NotLarger, NotSmaller };
  static constexpr std::size_t kSizesInput = 3;

  Ints listed_axes(std::int64_t rank) const {
    return axes_.empty() ? axes_in_order(rank) : normalize_axes(axes_, rank);
  }

  static void set_scale(ResizeAxis& axis, double scale, double output) {
    if (!(output <= static_cast<double>(limits::kMaxElements)))
      fail("an output size of ", output, " is past the limit");
    axis = {axis.input, static_cast<std::int64_t>(output), scale, static_cast<double>(axis.input) * scale};
  }

  static void apply_scales(const Tensor& scales, const Ints& listed, ResizeAxes& axes) {
    for (std::int64_t i = 0; i < scales.size(); ++i) {
      const auto scale = static_cast<float>(number_at(scales, i));
      if (!(scale > 0)) fail("the scales must be positive, but one is ", scale);
      // In float32, as exporters mean it: 10 * 0.7f is 7 there, but less in float64.
      ResizeAxis& axis = axes[listed[i]];
      if (scale != 1) set_scale(axis, scale, std::floor(static_cast<float>(axis.input) * scale));
    }
  }

  void apply_sizes(const Ints& sizes, const Ints& listed, ResizeAxes& axes) const {
    double common = aspect_ == Aspect::NotLarger ? std::numeric_limits<double>::infinity() : 0;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      if (sizes[i] < 0) fail("the sizes ", sizes, " must not be negative");
      ResizeAxis& axis = axes[listed[i]];
      const auto size = static_cast<double>(sizes[i]);
      axis = {axis.input, sizes[i], axis.input == 0 ? 1 : size / static_cast<double>(axis.input), size};
      common = aspect_ == Aspect::NotLarger ? std::min(common, axis.scale) : std::max(common, axis.scale);
    }
    if (aspect_ == Aspect::Stretch) return;
    for (const std::int64_t i : listed)
      set_scale(axes[i], common, std::round(static_cast<double>(axes[i].input) * common));
  }

  ResizeAxes resolve(Inputs inputs) const {
    ResizeAxes axes;
    for (const std::int64_t size : inputs[0].shape())
      axes.push_back({size, size, 1, static_cast<double>(size)});
    const Ints listed = listed_axes(inputs[0].rank());
    // An empty tensor stands for one that was left out.
    const Tensor& scales = fixed_scales_.defined() ? fixed_scales_ : inputs[scales_input_];
    const Tensor& sizes = inputs[kSizesInput];
    if (scales.size() > 0 && sizes.size() > 0) fail("it takes scales or sizes, but not both");
    const std::int64_t given = std::max(scales.size(), sizes.size());
    if (given != std::ssize(listed)) fail("it has ", given, " scales or sizes for ", listed.size(), " axes");
    if (sizes.size() > 0) {
      apply_sizes(integers_of(sizes), listed, axes);
    } else {
      apply_scales(scales, listed, axes);
    }
    return axes;
  }

  void read_roi(const Tensor& roi, ResizeAxes& axes) const {
    if (roi.size() == 0) return;
    const Ints listed = listed_axes(std::ssize(axes));
    const std::int64_t count = std::ssize(listed);
    if (roi.size() != 2 * count) fail("the roi has ", roi.size(), " values for ", count, " axes");
    for (std::int64_t i = 0; i < count; ++i) {
      axes[listed[i]].roi_begin = number_at(roi, i);
      axes[listed[i]].roi_end = number_at(roi, count + i);
    }
  }

  Sampling sampling_;
  Tensor fixed_scales_;
  std::size_t scales_input_ = 1;
  Ints axes_;
  float extrapolation_value_ = 0;
  Aspect aspect_ = Aspect::Stretch;
};

const OpRegistration kRegistration = {
    {"Resize", 1, 4, construct<Resize>},
    {"Upsample", 1, 2, construct<Resize>},
};

}  // namespace
}  // namespace blocq

// Resize and Upsample.

#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "base/dtype.h"
#include "base/memory_budget.h"
#include "base/parallel.h"
#include "ir/traits.h"
#include "ops/sampling/resize_axis.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/copy.h"
#include "ops/support/grain.h"
#include "ops/support/permuted_axes.h"

namespace blocq {
namespace {

using Axes = std::vector<ResizeAxis>;

/// `kBytes` is 0 if the size is known only at run time.
template <std::size_t kBytes>
void gather_blocks(const std::byte* source, const Ints& offsets, std::size_t bytes, std::byte* target) {
  for (const std::int64_t offset : offsets) {
    std::memcpy(target, source + offset, kBytes == 0 ? bytes : kBytes);
    target += bytes;
  }
}

/// One pass in any type. Untouched inner axes are copied as one block.
void resize_nearest(const Sampling& sampling, Axes axes, const Tensor& input, Tensor& output) {
  std::size_t bytes = element_size(input.type());
  for (; axes.size() > 1 && axes.back().is_untouched(); axes.pop_back()) bytes *= axes.back().input;
  MemoryCharge tables;
  std::vector<Ints> offsets(axes.size());
  auto stride = static_cast<std::int64_t>(bytes);
  for (std::size_t i = axes.size(); i-- > 0; stride *= axes[i].input) {
    tables.add(axes[i].output * sizeof(std::int64_t));
    offsets[i].resize(axes[i].output);
    for (std::int64_t x = 0; x < axes[i].output; ++x) offsets[i][x] = axes[i].nearest(sampling, x) * stride;
  }
  const auto gather = bytes == 1 ? gather_blocks<1> : bytes == 4 ? gather_blocks<4> : gather_blocks<0>;
  const auto line_bytes = static_cast<std::int64_t>(axes.back().output * bytes);
  const std::int64_t lines = static_cast<std::int64_t>(output.byte_size()) / line_bytes;
  parallel_for(lines, grain_for(line_bytes / 8), [&](std::int64_t begin, std::int64_t end) {
    std::int64_t previous = -1;
    for (std::int64_t line = begin; line < end; ++line) {
      std::int64_t source = 0;
      std::int64_t rest = line;
      for (std::size_t i = axes.size() - 1; i-- > 0; rest /= axes[i].output)
        source += offsets[i][rest % axes[i].output];
      std::byte* target = output.data<std::byte>() + line * line_bytes;
      if (source == previous) {
        std::memcpy(target, target - line_bytes, line_bytes);
      } else {
        gather(input.data<std::byte>() + source, offsets.back(), bytes, target);
      }
      previous = source;
    }
  });
}

template <class T>
void blend(const T* __restrict source, const std::vector<ResizeAxis::Tap>& taps, std::int64_t inner,
           T* __restrict target) {
  if (inner == 1) {
    T sum = 0;
    for (const auto& [index, weight] : taps) sum += static_cast<T>(weight) * source[index];
    *target = sum;
    return;
  }
  std::fill_n(target, inner, 0);
  for (const auto& [index, weight] : taps) {
    const auto factor = static_cast<T>(weight);
    const T* values = source + index * inner;
    for (std::int64_t i = 0; i < inner; ++i) target[i] += factor * values[i];
  }
}

template <class T>
void interpolate_axis(const Sampling& sampling, const ResizeAxis& axis, const AxisView& view, const T* input,
                      T* output) {
  MemoryCharge table(axis.output * sizeof(std::vector<ResizeAxis::Tap>));
  std::vector<std::vector<ResizeAxis::Tap>> taps(axis.output);
  for (std::int64_t x = 0; x < axis.output; ++x) {
    taps[x] = axis.taps(sampling, x);
    table.add(taps[x].capacity() * sizeof(ResizeAxis::Tap));
  }
  parallel_for(view.outer * axis.output, grain_for(view.inner), [&](std::int64_t begin, std::int64_t end) {
    const T* source = input + begin / axis.output * axis.input * view.inner;
    for (std::int64_t line = begin, x = begin % axis.output; line < end; ++line) {
      blend(source, taps[x], view.inner, output + line * view.inner);
      if (++x < axis.output) continue;
      x = 0;
      source += axis.input * view.inner;
    }
  });
}

/// For a cast, which truncates. ONNX Runtime does so after plain linear interpolation, and otherwise rounds.
template <class T>
void prepare_integers(const Sampling& sampling, Tensor& values) {
  // The error of a sum must not cost a whole number one step.
  constexpr T kMargin = 1 + 8 * std::numeric_limits<T>::epsilon();
  const bool truncates = sampling.mode == Sampling::Mode::Linear && !sampling.antialias;
  for (T& value : std::span(values.data<T>(), values.size()))
    value = truncates ? value * kMargin : std::nearbyint(value);
}

/// Interpolation is separable: one pass per axis that changes.
void resize_by_interpolation(const Sampling& sampling, const Axes& axes, const Tensor& input,
                             Tensor& output) {
  const DType type =
      element_size(input.type()) <= 2 || input.type() == DType::Float32 ? DType::Float32 : DType::Float64;
  // Axes that shrink go first, so that no pass is larger than both ends. Then the inner ones, whose passes
  // vectorize worst, while there is still little data.
  Ints order;
  for (std::int64_t i = std::ssize(axes); i-- > 0;) {
    if (!axes[i].is_untouched())
      order.insert(axes[i].output < axes[i].input ? order.begin() : order.end(), i);
  }
  Tensor current = cast(input, type);
  for (const std::int64_t i : order) {
    Shape shape = current.shape();
    shape[i] = axes[i].output;
    Tensor next = i == order.back() && type == output.type() ? output : Tensor(type, shape);
    if (type == DType::Float32) {
      interpolate_axis(sampling, axes[i], view_around(shape, i), current.data<float>(), next.data<float>());
    } else {
      interpolate_axis(sampling, axes[i], view_around(shape, i), current.data<double>(), next.data<double>());
    }
    current = next;
  }
  if (type == output.type()) return;
  if (!is_floating(output.type())) {
    (type == DType::Float32 ? prepare_integers<float> : prepare_integers<double>)(sampling, current);
  }
  cast_into(current, output);
}

void extrapolate(const Sampling& sampling, const Axes& axes, float value, Tensor& output) {
  const Tensor element = cast(make_scalar(value), output.type());
  const std::size_t bytes = element.byte_size();
  for (std::int64_t i = 0; i < std::ssize(axes); ++i) {
    const AxisView view = view_around(output.shape(), i);
    for (std::int64_t x = 0; x < view.size; ++x) {
      if (!axes[i].is_outside(sampling, x)) continue;
      copy_strided(bytes, std::array{view.outer, view.inner}, element.data(), {0, 0},
                   output.data<std::byte>() + x * view.inner * bytes, {view.size * view.inner, 1});
    }
  }
}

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
    Axes axes = resolve(inputs);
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
    if (!axes_.empty()) return normalize_axes(axes_, rank);
    Ints all(rank);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }

  static void set_scale(ResizeAxis& axis, double scale, double output) {
    if (!(output <= static_cast<double>(limits::kMaxElements)))
      fail("an output size of ", output, " is past the limit");
    axis = {axis.input, static_cast<std::int64_t>(output), scale, static_cast<double>(axis.input) * scale};
  }

  static void apply_scales(const Tensor& scales, const Ints& listed, Axes& axes) {
    for (std::int64_t i = 0; i < scales.size(); ++i) {
      const auto scale = static_cast<float>(number_at(scales, i));
      if (!(scale > 0)) fail("the scales must be positive, but one is ", scale);
      // In float32, as exporters mean it: 10 * 0.7f is 7 there, but less in float64.
      ResizeAxis& axis = axes[listed[i]];
      if (scale != 1) set_scale(axis, scale, std::floor(static_cast<float>(axis.input) * scale));
    }
  }

  void apply_sizes(const Ints& sizes, const Ints& listed, Axes& axes) const {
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

  Axes resolve(Inputs inputs) const {
    Axes axes;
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

  void read_roi(const Tensor& roi, Axes& axes) const {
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

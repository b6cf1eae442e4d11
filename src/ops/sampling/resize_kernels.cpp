#include "ops/sampling/resize_kernels.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "base/dtype.h"
#include "base/memory_budget.h"
#include "base/parallel.h"
#include "ops/support/cast.h"
#include "ops/support/copy.h"
#include "ops/support/grain.h"

namespace blocq {
namespace {

/// `kBytes` is 0 if the size is known only at run time.
template <std::size_t kBytes>
void gather_blocks(const std::byte* source, const Ints& offsets, std::size_t bytes, std::byte* target) {
  for (const std::int64_t offset : offsets) {
    std::memcpy(target, source + offset, kBytes == 0 ? bytes : kBytes);
    target += bytes;
  }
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

/// Prepares interpolated values for a cast to integers, which truncates. ONNX Runtime truncates after plain
/// linear interpolation, and otherwise rounds.
template <class T>
void prepare_integers(const Sampling& sampling, Tensor& values) {
  // Keeps a whole number that was computed slightly too small from being truncated to the one below.
  constexpr T kMargin = 1 + 8 * std::numeric_limits<T>::epsilon();
  const bool truncates = sampling.mode == Sampling::Mode::Linear && !sampling.antialias;
  for (T& value : std::span(values.data<T>(), values.size()))
    value = truncates ? value * kMargin : std::nearbyint(value);
}

}  // namespace

void resize_nearest(const Sampling& sampling, ResizeAxes axes, const Tensor& input, Tensor& output) {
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

void resize_by_interpolation(const Sampling& sampling, const ResizeAxes& axes, const Tensor& input,
                             Tensor& output) {
  const DType type =
      element_size(input.type()) <= 2 || input.type() == DType::Float32 ? DType::Float32 : DType::Float64;
  // Axes that shrink go first, so that no intermediate result is larger than both the input and the output.
  // Then the inner ones, whose passes vectorize worst, while there is still little data.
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

void extrapolate(const Sampling& sampling, const ResizeAxes& axes, float value, Tensor& output) {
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

}  // namespace blocq

#include "ops/pool/kernels.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/memory_budget.h"
#include "ops/support/grain.h"
#include "ops/support/shapes.h"
#include "ops/support/walk.h"
#include "simd/rows.h"

namespace blocq {
namespace {

/// The part of one window that lies on the input, along one axis.
struct Extent {
  std::int64_t first = 0;
  std::int64_t count = 0;
  std::int64_t padded_count = 0;
};

Extent extent_at(const Geometry& geometry, std::size_t axis, std::int64_t position) {
  const std::int64_t start = position * geometry.strides[axis] - geometry.pads_begin[axis];
  const std::int64_t dilation = geometry.dilations[axis];
  const std::int64_t size = geometry.input[axis];
  const Range taps = steps_within(start, dilation, geometry.kernel[axis], {0, size});
  const Range padded =
      steps_within(start, dilation, geometry.kernel[axis], {start, size + geometry.pads_end[axis]});
  return {start + taps.begin * dilation, taps.size(), padded.size()};
}

/// The input lines, along the last axis, that the windows of one output line cover.
class Lines {
 public:
  explicit Lines(const Geometry& geometry)
      : geometry_(geometry),
        input_strides_(strides_of(geometry.input)),
        output_strides_(strides_of(geometry.output)) {}

  /// `position` is that of the output line's first element within its plane.
  void cover(std::int64_t position) {
    offsets_.assign(1, 0);
    padded_count_ = 1;
    for (std::size_t axis = 0; axis + 1 < geometry_.rank(); ++axis) {
      const Extent extent =
          extent_at(geometry_, axis, position / output_strides_[axis] % geometry_.output[axis]);
      padded_count_ *= static_cast<double>(extent.padded_count);
      outer_.swap(offsets_);
      offsets_.clear();
      for (const std::int64_t outer : outer_) {
        for (std::int64_t tap = 0; tap < extent.count; ++tap) {
          offsets_.push_back(outer + (extent.first + tap * geometry_.dilations[axis]) * input_strides_[axis]);
        }
      }
    }
  }

  /// Visits the offset of each element of the window that has this extent on the last axis.
  template <class Visit>
  void for_each(const Extent& extent, Visit visit) const {
    const std::int64_t dilation = geometry_.dilations.back();
    for (const std::int64_t line : offsets_) {
      for (std::int64_t tap = 0; tap < extent.count; ++tap) visit(line + extent.first + tap * dilation);
    }
  }

  double divisor(Divisor kind, const Extent& extent) const {
    if (kind == Divisor::One) return 1;
    if (kind == Divisor::WithPadding) return padded_count_ * static_cast<double>(extent.padded_count);
    return static_cast<double>(std::max<std::int64_t>(std::ssize(offsets_) * extent.count, 1));
  }

 private:
  const Geometry& geometry_;
  PerAxis input_strides_;
  PerAxis output_strides_;
  Ints offsets_;
  Ints outer_;
  double padded_count_ = 1;
};

/// Calls `reduce(lines, extent, offset of the input plane, offset of the result)` for each window.
template <class Reduce>
void for_each_window(const Geometry& geometry, const Tensor& output, Reduce reduce) {
  const std::int64_t input_plane = element_count(geometry.input);
  const std::int64_t output_plane = element_count(geometry.output);
  const std::int64_t width = geometry.output.back();
  const MemoryCharge table(width * sizeof(Extent));
  std::vector<Extent> extents(width);
  for (std::int64_t x = 0; x < width; ++x) extents[x] = extent_at(geometry, geometry.rank() - 1, x);

  parallel_for(output.size() / output_plane, grain_for(input_plane),
               [&](std::int64_t begin, std::int64_t end) {
                 Lines lines(geometry);
                 // Planes are taken in groups that share each call of cover() and are small enough to stay in
                 // the cache.
                 const std::int64_t together = grain_for(input_plane);
                 for (; begin < end; begin += together) {
                   for (std::int64_t position = 0; position < output_plane; position += width) {
                     lines.cover(position);
                     for (std::int64_t plane = begin; plane < std::min(begin + together, end); ++plane) {
                       for (std::int64_t x = 0; x < width; ++x) {
                         reduce(lines, extents[x], plane * input_plane, plane * output_plane + position + x);
                       }
                     }
                   }
                 }
               });
}

template <class T>
void max_pool_as(const Geometry& geometry, const T* input, Tensor& output, std::int64_t* indices) {
  for_each_window(geometry, output,
                  [&](const Lines& lines, const Extent& extent, std::int64_t plane, std::int64_t result) {
                    T largest = -std::numeric_limits<T>::infinity();
                    lines.for_each(extent, [&](std::int64_t offset) {
                      const T value = input[plane + offset];
                      largest = std::isnan(value) ? value : std::max(largest, value);
                    });
                    output.data<T>()[result] = largest;
                    if (!indices) return;
                    std::int64_t found = -1;
                    lines.for_each(extent, [&](std::int64_t offset) {
                      const T value = input[plane + offset];
                      if (found < 0 && (value == largest || std::isnan(value))) found = plane + offset;
                    });
                    indices[result] = found;
                  });
}

template <class T>
void sum_pool_as(const Geometry& geometry, Divisor divisor, const T* input, Tensor& output) {
  for_each_window(geometry, output,
                  [&](const Lines& lines, const Extent& extent, std::int64_t plane, std::int64_t result) {
                    double sum = 0;
                    lines.for_each(extent, [&](std::int64_t offset) { sum += input[plane + offset]; });
                    output.data<T>()[result] = static_cast<T>(sum / lines.divisor(divisor, extent));
                  });
}

/// Whether each plane is one window, and so one row for vector code.
bool is_global(const Geometry& geometry) {
  const auto all_are = [](const Shape& list, std::int64_t value) {
    return std::ranges::count(list, value) == std::ssize(list);
  };
  return geometry.kernel == geometry.input && all_are(geometry.output, 1) && all_are(geometry.dilations, 1) &&
         all_are(geometry.pads_begin, 0);
}

void max_of_planes(std::int64_t plane, const float* input, Tensor& output) {
  parallel_for(output.size(), 1 + kElementGrain / plane, [&](std::int64_t begin, std::int64_t end) {
    simd::reduce_rows(simd::Binary::Max, input + begin * plane, end - begin, plane, plane,
                      output.data<float>() + begin);
  });
}

void mean_of_planes(std::int64_t plane, const float* input, Tensor& output) {
  const auto divisor = static_cast<float>(plane);
  parallel_for(output.size(), 1 + kElementGrain / plane, [&](std::int64_t begin, std::int64_t end) {
    float* means = output.data<float>() + begin;
    simd::reduce_rows(simd::Binary::Add, input + begin * plane, end - begin, plane, plane, means);
    simd::binary(simd::Binary::Div, means, 1, &divisor, 0, means, end - begin);
  });
}

}  // namespace

Window read_pool_window(OpReader& reader) {
  Window window = Window::read(reader);
  if (window.kernel_shape.empty()) fail("attribute 'kernel_shape' is missing");
  return window;
}

Geometry pool_geometry(const Window& window, const Shape& data) {
  const Shape spatial = spatial_shape(data);
  return window.resolve(spatial, window.kernel_shape.empty() ? spatial : window.kernel_shape,
                        Window::Oversized::Truncated);
}

void max_pool(const Geometry& geometry, const Tensor& input, Tensor& output, std::int64_t* indices) {
  if (input.type() == DType::Float64) {
    max_pool_as(geometry, input.data<double>(), output, indices);
  } else if (!indices && input.size() > 0 && is_global(geometry)) {
    max_of_planes(element_count(geometry.input), input.data<float>(), output);
  } else {
    max_pool_as(geometry, input.data<float>(), output, indices);
  }
}

void sum_pool(const Geometry& geometry, Divisor divisor, const Tensor& input, Tensor& output) {
  if (input.type() == DType::Float64) {
    sum_pool_as(geometry, divisor, input.data<double>(), output);
  } else if (divisor != Divisor::One && input.size() > 0 && is_global(geometry)) {
    mean_of_planes(element_count(geometry.input), input.data<float>(), output);
  } else {
    sum_pool_as(geometry, divisor, input.data<float>(), output);
  }
}

}  // namespace blocq

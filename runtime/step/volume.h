#pragma once

#include <cstdint>

#include "base/parallel.h"
#include "ops/window.h"

namespace blocq {

/// One spatial axis of a sliding window. A tap is one position within the window.
struct WindowAxis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  /// Negative padding skips input.
  std::int64_t pad_begin = 0;
  std::int64_t pad_end = 0;

  /// Where the first tap of an output lies in the input; negative in the padding.
  std::int64_t start(std::int64_t position) const { return position * stride - pad_begin; }
  /// The input and padding that the windows cover.
  std::int64_t extent() const { return (output - 1) * stride + (kernel - 1) * dilation + 1; }
  /// How far the last window passes the input; negative if it ends before.
  std::int64_t overhang() const { return extent() - pad_begin - input; }
  /// The taps of an output that fall within [low, high).
  Range taps_within(std::int64_t position, std::int64_t low, std::int64_t high) const {
    const auto taps_before = [&](std::int64_t bound) {
      const std::int64_t distance = bound - start(position);
      if (distance <= 0) return std::int64_t{0};
      return distance > (kernel - 1) * dilation ? kernel : (distance + dilation - 1) / dilation;
    };
    return {taps_before(low), taps_before(high)};
  }
};

/// Any window as a 3-D one, so that kernels need one set of loops.
struct Volume {
  WindowAxis depth;
  WindowAxis height;
  WindowAxis width;

  Volume() = default;
  explicit Volume(const Geometry& geometry) {
    for (std::size_t i = 0; i < geometry.rank(); ++i) {
      (*this)[3 - geometry.rank() + i] = {geometry.input[i],   geometry.output[i],    geometry.kernel[i],
                                          geometry.strides[i], geometry.dilations[i], geometry.pads_begin[i],
                                          geometry.pads_end[i]};
    }
  }

  WindowAxis& operator[](std::size_t axis) { return axis == 0 ? depth : axis == 1 ? height : width; }
  const WindowAxis& operator[](std::size_t axis) const {
    return axis == 0 ? depth : axis == 1 ? height : width;
  }

  /// Whether the window is 1-D or 2-D.
  bool is_flat() const { return depth.input == 1 && depth.extent() == 1 && depth.pad_begin == 0; }
  std::int64_t input_pixels() const { return depth.input * height.input * width.input; }
  std::int64_t output_pixels() const { return depth.output * height.output * width.output; }
  std::int64_t taps() const { return depth.kernel * height.kernel * width.kernel; }
};

}  // namespace blocq

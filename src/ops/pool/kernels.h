#pragma once

#include "ops/support/image.h"
#include "ops/window.h"

// The kernels of every pool, for float32 and float64 in any number of spatial axes.
namespace blocq {

/// Window::read(), but `kernel_shape` is required.
Window read_pool_window(OpReader& reader);

/// Takes the whole shape of the data. A window without a kernel_shape covers all of it.
Geometry pool_geometry(const Window& window, const Shape& data);

/// A NaN is larger than any number.
/// If `indices` is not null, it gets the row-major position in the input of each window's first maximum.
void max_pool(const Geometry& geometry, const Tensor& input, Tensor& output, std::int64_t* indices = nullptr);

enum class Divisor : std::uint8_t {
  One,
  Elements,
  WithPadding,  ///< Counts the padding, but not the overhang of ceil_mode.
};

void sum_pool(const Geometry& geometry, Divisor divisor, const Tensor& input, Tensor& output);

}  // namespace blocq

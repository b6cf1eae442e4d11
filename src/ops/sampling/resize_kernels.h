#pragma once

#include <vector>

#include "ops/sampling/resize_axis.h"

namespace blocq {

/// One for each axis of the input.
using ResizeAxes = std::vector<ResizeAxis>;

/// One pass, in any type. Inner axes that do not change are copied as one block.
void resize_nearest(const Sampling& sampling, ResizeAxes axes, const Tensor& input, Tensor& output);
/// Linear or cubic. Interpolation is separable, so this makes one pass per axis that changes. At least one
/// must.
void resize_by_interpolation(const Sampling& sampling, const ResizeAxes& axes, const Tensor& input,
                             Tensor& output);
/// Writes `value` wherever a crop reaches past the input.
void extrapolate(const Sampling& sampling, const ResizeAxes& axes, float value, Tensor& output);

}  // namespace blocq

#pragma once

#include <algorithm>
#include <cstdint>

#include "base/parallel.h"
#include "base/text.h"

// Helpers for operators on [batch, channels, spatial axes].
namespace blocq {

inline Shape spatial_shape(const Shape& image, std::string_view what = "the input") {
  if (image.size() < 3) fail(what, " must have at least 3 axes, but its shape is ", image);
  return {image.begin() + 2, image.end()};
}

inline Shape image_shape(std::int64_t batch, std::int64_t channels, Shape spatial) {
  spatial.insert(spatial.begin(), {batch, channels});
  return spatial;
}

/// The i in [0, count) for which `first + i * step` lies within `bounds`. `step` is positive.
inline Range steps_within(std::int64_t first, std::int64_t step, std::int64_t count, Range bounds) {
  const auto steps_to = [&](std::int64_t target) {
    const std::int64_t distance = std::max<std::int64_t>(target - first, 0);
    return std::min(step == 1 ? distance : (distance + step - 1) / step, count);
  };
  return {steps_to(bounds.begin), steps_to(bounds.end)};
}

}  // namespace blocq

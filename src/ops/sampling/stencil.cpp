#include "ops/sampling/stencil.h"

#include <cmath>

#include "ops/support/image.h"

namespace blocq {
namespace {

constexpr std::int64_t kMaxSpatialRank = 5;
/// Far outside any image, and still an exact integer.
constexpr double kFarthest = 1e15;
constexpr double kCubicCoefficient = -0.75;

/// -1 for a pixel that reads as zero.
std::int64_t padded_index(std::int64_t index, std::int64_t size, Padding padding) {
  if (index >= 0 && index < size) return index;
  if (padding == Padding::Zeros || size == 0) return -1;
  if (padding == Padding::Border || size == 1) return index < 0 ? 0 : size - 1;
  const std::int64_t edge = padding == Padding::Reflection ? 1 : 0;
  const std::int64_t period = 2 * (size - 1 + edge);
  const std::int64_t phase = (index % period + period) % period;
  return phase < size ? phase : period - edge - phase;
}

}  // namespace

std::int64_t Stencil::checked_rank(const Shape& image) {
  const std::int64_t rank = std::ssize(spatial_shape(image));
  if (rank > kMaxSpatialRank)
    fail("the input has ", rank, " spatial axes, past the limit of ", kMaxSpatialRank);
  return rank;
}

void Stencil::add_axis(double position, std::int64_t size, Sampling::Mode mode, Padding padding) {
  position = std::min(std::max(-kFarthest, position), kFarthest);  // In this order, NaN is far outside too.
  if (mode == Sampling::Mode::Nearest) position = std::nearbyint(position);
  const std::int64_t radius = mode == Sampling::Mode::Cubic ? 2 : 1;
  const auto below = static_cast<std::int64_t>(std::floor(position));
  outer_.swap(taps_);
  taps_.clear();
  for (std::int64_t pixel = below + 1 - radius; pixel <= below + radius; ++pixel) {
    const double distance = std::abs(static_cast<double>(pixel) - position);
    const double weight =
        mode == Sampling::Mode::Cubic ? cubic_weight(distance, kCubicCoefficient) : 1 - distance;
    const std::int64_t index = padded_index(pixel, size, padding);
    if (weight == 0 || index < 0) continue;
    for (const ResizeAxis::Tap& outer : outer_)
      taps_.push_back({outer.index * size + index, outer.weight * weight});
  }
}

}  // namespace blocq

#include "ops/sampling/resize_axis.h"

#include <algorithm>
#include <cmath>

namespace blocq {
namespace {

double source_of(const ResizeAxis& axis, const Sampling& sampling, std::int64_t position) {
  using enum Sampling::Coordinates;
  const auto x = static_cast<double>(position);
  const auto last = static_cast<double>(axis.input - 1);
  const double length = sampling.aligns_whole_length ? static_cast<double>(axis.output) : axis.length;
  // Scales such as 1/3 come rounded to float32. Unless the quotient is rounded too, it may fall just short of
  // a pixel.
  const auto unscaled = [&](double value) -> double {
    return sampling.mode == Sampling::Mode::Nearest ? static_cast<float>(value / axis.scale)
                                                    : value / axis.scale;
  };
  switch (sampling.coordinates) {
    case HalfPixel:
      return unscaled(x + 0.5) - 0.5;
    case HalfPixelSymmetric:
      return (last + 1) / 2 * (1 - static_cast<double>(axis.output) / axis.length) + unscaled(x + 0.5) - 0.5;
    case PytorchHalfPixel:
      return axis.output > 1 ? unscaled(x + 0.5) - 0.5 : 0;
    case AlignCorners:
      return axis.output > 1 ? x * last / (length - 1) : 0;
    case Asymmetric:
      return unscaled(x);
    case HalfPixelForNearest:
      return unscaled(x + 0.5);
    case CropAndResize:
      break;
  }
  const double span = (axis.roi_end - axis.roi_begin) * last;
  return axis.roi_begin * last + (axis.output > 1 ? x * span / (length - 1) : span / 2);
}

double rounded(double source, Sampling::Rounding rounding, double scale) {
  using enum Sampling::Rounding;
  if (rounding == PreferFloor) return std::ceil(source - 0.5);
  if (rounding == PreferCeil) return std::floor(source + 0.5);
  return rounding == Ceil || (rounding == BeforeOpset11 && scale < 1) ? std::ceil(source)
                                                                      : std::floor(source);
}

}  // namespace

Sampling Sampling::read(OpReader& reader) {
  Sampling sampling;
  const auto* mode = reader.find<std::string>("mode");
  // Early exporters wrote "bilinear".
  sampling.mode = mode && *mode == "bilinear"
                      ? Mode::Linear
                      : static_cast<Mode>(reader.choice("mode", {"nearest", "linear", "cubic"}));
  // `as_onnxruntime` is not ONNX's. The ONNX Runtime plugin sets it, to get the same result as its host.
  sampling.aligns_whole_length = reader.flag("as_onnxruntime", false) || reader.opset() < 19;
  if (reader.type() == "Upsample" || reader.opset() < 11) return sampling;
  sampling.coordinates = static_cast<Coordinates>(
      reader.choice("coordinate_transformation_mode",
                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                     "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
  sampling.rounding = static_cast<Rounding>(
      reader.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  sampling.cubic_coefficient = reader.number("cubic_coeff_a", sampling.cubic_coefficient);
  sampling.exclude_outside = reader.flag("exclude_outside", false);
  sampling.antialias = reader.flag("antialias", false);
  return sampling;
}

bool ResizeAxis::is_outside(const Sampling& sampling, std::int64_t position) const {
  if (sampling.coordinates != Sampling::Coordinates::CropAndResize || is_untouched()) return false;
  const double source = source_of(*this, sampling, position);
  return std::isnan(source) || source < 0 || source > static_cast<double>(input - 1);
}

std::int64_t ResizeAxis::nearest(const Sampling& sampling, std::int64_t position) const {
  if (is_untouched()) return position;
  if (is_outside(sampling, position)) return 0;
  const double source = rounded(source_of(*this, sampling, position), sampling.rounding, scale);
  return static_cast<std::int64_t>(std::clamp(source, 0.0, static_cast<double>(input - 1)));
}

std::vector<ResizeAxis::Tap> ResizeAxis::taps(const Sampling& sampling, std::int64_t position) const {
  std::vector<Tap> taps;
  if (is_outside(sampling, position)) return taps;
  const double source = source_of(*this, sampling, position);
  const bool cubic = sampling.mode == Sampling::Mode::Cubic;
  const double squeeze = sampling.antialias ? std::min(scale, 1.0) : 1;
  const double radius = (cubic ? 2 : 1) / squeeze;
  const auto last = static_cast<std::int64_t>(std::floor(source + radius));
  double total = 0;
  for (auto index = static_cast<std::int64_t>(std::ceil(source - radius)); index <= last; ++index) {
    const double distance = std::abs(static_cast<double>(index) - source) * squeeze;
    const double weight =
        cubic ? cubic_weight(distance, sampling.cubic_coefficient) : std::max(1 - distance, 0.0);
    const std::int64_t inside = std::clamp<std::int64_t>(index, 0, input - 1);
    if (weight == 0 || (sampling.exclude_outside && inside != index)) continue;
    taps.push_back({inside, weight});
    total += weight;
  }
  for (Tap& tap : taps) tap.weight /= total;
  return taps;
}

double cubic_weight(double distance, double a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? ((distance - 5) * distance + 8) * distance * a - 4 * a : 0;
}

}  // namespace blocq

#pragma once

#include <cstdint>
#include <vector>

#include "ir/registry.h"

// Where Resize samples its input along one axis.
namespace blocq {

/// The enumerators follow the order in which read() lists ONNX's names.
struct Sampling {
  enum class Mode : std::uint8_t { Nearest, Linear, Cubic };
  enum class Coordinates : std::uint8_t {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    HalfPixelForNearest,
    CropAndResize,
  };
  enum class Rounding : std::uint8_t { PreferFloor, PreferCeil, Floor, Ceil, BeforeOpset11 };

  Mode mode = Mode::Nearest;
  Coordinates coordinates = Coordinates::Asymmetric;
  Rounding rounding = Rounding::BeforeOpset11;
  float cubic_coefficient = -0.75F;
  bool exclude_outside = false;
  bool antialias = false;
  /// Whether corners and crops are aligned with the output's size, as in ONNX Runtime and PyTorch, and not
  /// with the unrounded length, which ONNX's tests ask for from opset 19 on.
  bool aligns_whole_length = true;

  static Sampling read(OpReader& reader);
};

struct ResizeAxis {
  std::int64_t input = 0;
  std::int64_t output = 0;
  double scale = 1;
  /// `input * scale` before it is rounded to `output`.
  double length = 0;
  double roi_begin = 0;
  double roi_end = 1;

  bool is_untouched() const { return input == output && scale == 1 && roi_begin == 0 && roi_end == 1; }
  /// Whether a crop reaches past the input here, so that the result is the extrapolation value.
  bool is_outside(const Sampling& sampling, std::int64_t position) const;
  std::int64_t nearest(const Sampling& sampling, std::int64_t position) const;

  struct Tap {
    std::int64_t index;
    double weight;
  };
  std::vector<Tap> taps(const Sampling& sampling, std::int64_t position) const;
};

/// The bicubic interpolation kernel of Robert Keys, with parameter `a`.
double cubic_weight(double distance, double a);

}  // namespace blocq

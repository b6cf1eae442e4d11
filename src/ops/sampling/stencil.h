#pragma once

#include <algorithm>
#include <limits>
#include <vector>

#include "ops/sampling/resize_axis.h"

namespace blocq {

/// What lies outside an image. The first three follow the order of GridSample's names.
enum class Padding : std::uint8_t { Zeros, Border, Reflection, ReflectionAtCentres };

/// The pixels of a plane, with their weights, that make up the value at one point between pixels.
class Stencil {
 public:
  /// The number of spatial axes of an image. It is limited because the number of taps grows exponentially
  /// with it.
  static std::int64_t checked_rank(const Shape& image);

  /// Starts a new point. Call add_axis() for each of its coordinates, outermost first.
  void reset() { taps_.assign(1, {0, 1}); }
  void add_axis(double position, std::int64_t size, Sampling::Mode mode, Padding padding);

  template <class T>
  T sum(const T* plane) const {
    double total = 0;
    for (const auto& [index, weight] : taps_) total += weight * plane[index];
    return static_cast<T>(total);
  }

  /// The largest of `terms` weighted pixels, of which those that have no tap are 0.
  template <class T>
  T largest_term(const T* plane, std::size_t terms) const {
    double largest = taps_.size() < terms ? 0 : std::numeric_limits<double>::lowest();
    for (const auto& [index, weight] : taps_) largest = std::max(largest, weight * plane[index]);
    return static_cast<T>(largest);
  }

 private:
  std::vector<ResizeAxis::Tap> taps_;
  std::vector<ResizeAxis::Tap> outer_;
};

}  // namespace blocq

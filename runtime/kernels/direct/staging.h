#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/kernels/layer/layer.h"
#include "runtime/micro/arithmetic.h"

namespace blocq::own {

/// The data as the direct kernel reads it: with its padding written out, and for Arithmetic::Widened as int16
/// less the zero point. Where neither is needed, that is the input itself.
class Staging {
 public:
  /// `whole_steps` is whether each run ends on a step's boundary.
  Staging(const LayerShape& shape, const Microkernel& micro, Arithmetic arithmetic, bool whole_steps);

  /// The scratch memory that stage() fills; 0 if the input serves.
  std::size_t bytes() const;
  /// Returns where the data is now.
  const std::byte* stage(const std::uint8_t* input, std::uint8_t zero_point, std::byte* scratch) const;

  /// Whether stage() leaves the input as it is, for each thread to widen a band of rows while it is in cache.
  /// That suits a layer whose rows are the input's own pixels.
  bool widens_by_band() const { return widens_by_band_; }
  void widen_band(const std::uint8_t* input, std::uint8_t zero_point, Range rows, std::byte* output) const;

  /// The window over the staged data, which has no padding.
  const Volume& volume() const { return staged_; }
  std::int64_t pixel_bytes() const { return shape_.inputs * element_bytes(arithmetic_); }

 private:
  void convert(const std::uint8_t* input, std::int64_t count, std::uint8_t zero_point,
               std::byte* output) const;
  void stage_line(const std::uint8_t* input, std::uint8_t zero_point, std::int64_t line,
                  std::byte* output) const;

  LayerShape shape_;
  Volume staged_;
  const Microkernel& micro_;
  Arithmetic arithmetic_;
  bool padded_ = false;
  bool widens_by_band_;
  bool needed_;
};

}  // namespace blocq::own

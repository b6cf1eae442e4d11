#pragma once

#include <cstdint>

#include "ir/registry.h"

namespace blocq {

/// A sliding window on concrete shapes. Every list has one entry per spatial axis.
struct Geometry {
  Shape input;
  Shape output;
  Shape kernel;
  Shape strides;
  Shape dilations;
  /// Explicit or automatic padding. It leaves out the overhang that ceil_mode adds. For a transposed
  /// convolution it is what is cut from the output, net of output_padding, and may be negative.
  Shape pads_begin;
  Shape pads_end;

  std::size_t rank() const { return input.size(); }
};

/// The window attributes of a convolution or pool, as ONNX has them. An empty list means the default.
struct Window {
  enum class AutoPad : std::uint8_t { NotSet, SameUpper, SameLower, Valid };

  Ints kernel_shape;
  Ints strides;
  Ints dilations;
  Ints pads;
  AutoPad auto_pad = AutoPad::NotSet;
  /// Pools only.
  bool ceil_mode = false;
  /// Transposed convolutions only.
  Ints output_padding;
  Ints output_shape;

  static Window read(OpReader& reader);
  void write(Attributes& attributes) const;

  /// How to treat a window that is larger than the padded input.
  enum class Oversized : std::uint8_t {
    Refused,
    /// As in ONNX Runtime's pools and ONNX's shape inference, which truncate when they divide by the stride:
    /// there is one window if it juts out by less than a stride, and none if by less than two.
    Truncated,
  };

  /// Both take spatial dimensions alone, and check them against the attributes.
  Geometry resolve(const Shape& input, const Shape& kernel, Oversized oversized = Oversized::Refused) const;
  Geometry resolve_transposed(const Shape& input, const Shape& kernel) const;
};

}  // namespace blocq

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "blocq/tensor.h"

namespace blocq {

/// The letters of a conv weight's logical axes, in ONNX's order: "OIW", "OIHW" or "OIDHW".
std::string conv_axes(std::size_t spatial_rank);
inline constexpr std::string_view kDenseAxes = "NC";

/// How a tensor's logical axes are ordered and blocked in memory, such as NC16n4c or OHWI16o4i:
/// each axis once in capitals, then blocks of which the rightmost varies fastest.
class Layout {
 public:
  struct Block {
    std::size_t axis;
    std::int64_t size;
    bool operator==(const Block&) const = default;
  };

  /// `axes` names the logical axes in order ("NC", "OIHW", "GOIHW"). A bad string is refused with its
  /// position and the grammar.
  static Layout parse(std::string_view text, std::string_view axes);
  static Layout plain(std::string_view axes) { return parse(axes, axes); }

  const std::string& axes() const { return axes_; }
  /// Logical axes from outermost to innermost.
  const std::vector<std::size_t>& order() const { return order_; }
  const std::vector<Block>& blocks() const { return blocks_; }
  std::string text() const;

  /// Each logical axis rounded up to whole blocks.
  Shape padded_shape(const Shape& logical) const;
  /// The outer axes in order(), then the blocks.
  Shape stored_shape(const Shape& logical) const;
  /// An element's place in storage is the sum over the axes of offsets(logical, axis)[its index on that
  /// axis].
  std::vector<std::int64_t> offsets(const Shape& logical, std::size_t axis) const;

  bool operator==(const Layout&) const = default;

 private:
  std::string axes_;
  std::vector<std::size_t> order_;
  std::vector<Block> blocks_;
};

/// How a tensor was packed. Neither member can be recovered from the stored shape.
struct Packing {
  Layout layout;
  Shape logical_shape;

  bool operator==(const Packing&) const = default;
};

/// From the logical shape to the stored one, with zeros in the padding.
Tensor pack(const Tensor& logical, const Layout& layout);
/// From the stored shape to the padded one.
Tensor unpack(const Tensor& stored, const Packing& packing);
/// From the padded shape to the logical one.
Tensor crop(const Tensor& padded, const Shape& logical_shape);

}  // namespace blocq

#include "layout/layout.h"

#include <algorithm>
#include <cctype>

#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"

namespace blocq {
namespace {

/// The product of a layout's block sizes, which bounds how far padding can inflate a tensor.
constexpr std::int64_t kMaxBlockElements = 1 << 16;

char lower(char letter) { return static_cast<char>(std::tolower(static_cast<unsigned char>(letter))); }

std::string lower(std::string_view letters) {
  std::string text;
  for (const char letter : letters) text += lower(letter);
  return text;
}

std::string alternatives(std::string_view letters) {
  std::string text;
  for (const char letter : letters) text += str(text.empty() ? "" : "|", letter);
  return text;
}

class Parser {
 public:
  Parser(std::string_view text, std::string_view axes) : text_(text), axes_(axes) {}

  std::vector<std::size_t> read_order() {
    std::vector<std::size_t> order;
    for (; order.size() < axes_.size(); ++position_) {
      const std::size_t axis = find_letter(axes_);
      if (std::ranges::count(order, axis) != 0) refuse(str("axis ", axes_[axis], " comes twice"));
      order.push_back(axis);
    }
    return order;
  }

  std::vector<Layout::Block> read_blocks() {
    std::vector<Layout::Block> blocks;
    for (std::int64_t elements = 1; position_ < text_.size(); ++position_) {
      if (std::ssize(axes_) + std::ssize(blocks) == limits::kMaxRank) refuse("there are too many blocks");
      const std::int64_t size = read_size(kMaxBlockElements / elements);
      blocks.push_back({find_letter(lower(axes_)), size});
      elements *= size;
    }
    return blocks;
  }

 private:
  char next() const { return position_ < text_.size() ? text_[position_] : '\0'; }

  std::size_t find_letter(std::string_view letters) const {
    const std::size_t index = letters.find(next());
    if (index == std::string_view::npos) refuse(str("expected one of ", alternatives(letters)));
    return index;
  }

  std::int64_t read_size(std::int64_t limit) {
    if (next() < '1' || next() > '9') refuse("expected a positive block size");
    const std::size_t start = position_;
    std::int64_t size = 0;
    for (; next() >= '0' && next() <= '9'; ++position_) {
      size = size * 10 + (next() - '0');
      if (size <= limit) continue;
      position_ = start;
      refuse(str("the block sizes multiply to more than ", kMaxBlockElements));
    }
    return size;
  }

  [[noreturn]] void refuse(const std::string& cause) const {
    const std::string order = axes_ == kDenseAxes ? "NC or CN" : str("the letters ", axes_, " in any order");
    fail("bad layout ", quote(text_), " at position ", position_, ": ", cause, ". The grammar is ", order,
         ", then any number of blocks <size><", alternatives(lower(axes_)), ">, such as ", axes_, "16",
         lower(axes_[0]), '4', lower(axes_.back()));
  }

  std::string_view text_;
  std::string_view axes_;
  std::size_t position_ = 0;
};

std::int64_t block_extent(const Layout& layout, std::size_t axis) {
  std::int64_t extent = 1;
  for (const Layout::Block& block : layout.blocks()) extent *= block.axis == axis ? block.size : 1;
  return extent;
}

}  // namespace

std::string conv_axes(std::size_t spatial_rank) {
  if (spatial_rank < 1 || spatial_rank > 3) fail("a convolution has 1 to 3 spatial axes, not ", spatial_rank);
  return str("OI", std::string_view("DHW").substr(3 - spatial_rank));
}

Layout Layout::parse(std::string_view text, std::string_view axes) {
  const auto is_axis = [&](char letter) {
    return letter >= 'A' && letter <= 'Z' && std::ranges::count(axes, letter) == 1;
  };
  if (axes.empty() || !std::ranges::all_of(axes, is_axis))
    fail("a layout's axes must be distinct capital letters, not ", quote(axes));
  Parser parser(text, axes);
  Layout layout;
  layout.axes_ = axes;
  layout.order_ = parser.read_order();
  layout.blocks_ = parser.read_blocks();
  return layout;
}

std::string Layout::text() const {
  std::string text;
  for (const std::size_t axis : order_) text += axes_[axis];
  for (const Block& block : blocks_) text += str(block.size, lower(axes_[block.axis]));
  return text;
}

Shape Layout::padded_shape(const Shape& logical) const {
  if (logical.size() != axes_.size())
    fail("layout ", text(), " has ", axes_.size(), " axes, but the shape is ", logical);
  element_count(logical);  // Refuses dimensions that rounding up could overflow.
  Shape padded = logical;
  for (std::size_t axis = 0; axis < padded.size(); ++axis) {
    padded[axis] = round_up(logical[axis], block_extent(*this, axis));
  }
  element_count(padded);
  return padded;
}

Shape Layout::stored_shape(const Shape& logical) const {
  const Shape padded = padded_shape(logical);
  Shape stored;
  for (const std::size_t axis : order_) stored.push_back(padded[axis] / block_extent(*this, axis));
  for (const Block& block : blocks_) stored.push_back(block.size);
  return stored;
}

std::vector<std::int64_t> Layout::offsets(const Shape& logical, std::size_t axis) const {
  const Shape stored = stored_shape(logical);
  // An index is a mixed-radix number, with a digit for each stored axis that this logical axis is split into.
  // The innermost is the least significant.
  std::vector<std::int64_t> offsets(logical.at(axis));
  std::int64_t stride = 1;
  std::int64_t counted = 1;
  for (std::size_t i = stored.size(); i-- > 0; stride *= stored[i]) {
    if ((i < order_.size() ? order_[i] : blocks_[i - order_.size()].axis) != axis) continue;
    const std::int64_t end = std::min(counted * stored[i], logical[axis]);
    for (std::int64_t index = counted; index < end; ++index) {
      offsets[index] = offsets[index - counted] + stride;
    }
    counted *= stored[i];
  }
  return offsets;
}

}  // namespace blocq

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/text.h"

namespace blocq {

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Reads the fields of a file's record one after another, never past its end.
class LittleEndianReader {
 public:
  /// `what` names the record in errors, and must outlive the reader.
  LittleEndianReader(std::span<const std::byte> bytes, std::string_view what) : rest_(bytes), what_(what) {}

  std::span<const std::byte> take(std::uint64_t count) {
    if (count > rest_.size()) fail(what_, " is cut short or damaged");
    const std::span<const std::byte> taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }

  void skip(std::uint64_t count) { take(count); }

  std::uint64_t integer(std::size_t width) {
    const std::span<const std::byte> bytes = take(width);
    std::uint64_t value = 0;
    for (std::size_t i = 0; i < width; ++i) value |= std::to_integer<std::uint64_t>(bytes[i]) << (8 * i);
    return value;
  }

  std::span<const std::byte> rest() const { return rest_; }

 private:
  std::span<const std::byte> rest_;
  std::string_view what_;
};

}  // namespace blocq

#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace blocq::ort {

/// A protobuf message being written. This is all of the format that the plugin needs, and it keeps a second
/// copy of ONNX's descriptors out of a process whose host has its own.
class Message {
 public:
  Message& add(int field, std::int64_t value) {
    append_key(field, kVarint);
    append_varint(static_cast<std::uint64_t>(value));
    return *this;
  }

  Message& add(int field, float value) {
    append_key(field, kFixed32);
    for (unsigned shift = 0; shift < 32; shift += 8)
      bytes_ += static_cast<char>(std::bit_cast<std::uint32_t>(value) >> shift);
    return *this;
  }

  Message& add(int field, std::string_view value) {
    append_key(field, kDelimited);
    append_varint(value.size());
    bytes_ += value;
    return *this;
  }

  Message& add(int field, std::span<const std::byte> value) {
    return add(field, std::string_view(reinterpret_cast<const char*>(value.data()), value.size()));
  }

  Message& add(int field, const Message& value) { return add(field, value.bytes_); }

  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(bytes_)); }

 private:
  enum WireType : std::uint8_t { kVarint = 0, kDelimited = 2, kFixed32 = 5 };

  void append_key(int field, WireType type) { append_varint(static_cast<std::uint64_t>(field) * 8 + type); }

  void append_varint(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7U) bytes_ += static_cast<char>(value | 0x80U);
    bytes_ += static_cast<char>(value);
  }

  std::string bytes_;
};

}  // namespace blocq::ort

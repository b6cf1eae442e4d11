#include "base/text.h"

#include <array>
#include <charconv>

namespace blocq {
namespace {

// The length of the valid, printable UTF-8 sequence that starts `text`, or 0.
std::size_t printable_prefix(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const std::size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (text.size() < length) return 0;
  unsigned code = lead & (0x7fU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    const auto next = static_cast<unsigned char>(text[i]);
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3fU);
  }
  // Two-byte codes below 0xa0 are the C1 controls; the other bounds reject overlong forms.
  constexpr std::array<unsigned, 5> kLowest = {0, 0, 0xa0, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  const bool reorders_text = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return code < kLowest[length] || code > 0x10ffff || surrogate || reorders_text ? 0 : length;
}

}  // namespace

std::string printable(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result;
  while (!text.empty()) {
    if (const std::size_t length = printable_prefix(text)) {
      result += text.substr(0, length);
      text.remove_prefix(length);
    } else {
      const auto byte = static_cast<unsigned char>(text[0]);
      result += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
      text.remove_prefix(1);
    }
  }
  return result;
}

std::string quote(std::string_view name) {
  constexpr std::size_t kLongest = 400;
  return str('\'', printable(name.substr(0, kLongest)), name.size() > kLongest ? "...'" : "'");
}

namespace text_detail {

void append(std::string& text, std::string_view part) { text += part; }
void append(std::string& text, DType part) { text += to_string(part); }
void append(std::string& text, const Shape& part) { text += to_string(part); }
void append_integer(std::string& text, long long part) { text += std::to_string(part); }
void append_integer(std::string& text, unsigned long long part) { text += std::to_string(part); }

void append(std::string& text, double part) {
  std::array<char, 32> digits{};
  text.append(
      digits.data(),
      std::to_chars(digits.data(), digits.data() + digits.size(), part, std::chars_format::general, 7).ptr);
}

void throw_error(const std::string& message) { throw Error(message); }

}  // namespace text_detail
}  // namespace blocq

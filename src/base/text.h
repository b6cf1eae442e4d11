#pragma once

#include <concepts>
#include <string>
#include <string_view>

#include "blocq/tensor.h"
#include "blocq/text.h"

namespace blocq {

namespace text_detail {
void append(std::string& text, std::string_view part);
void append(std::string& text, double part);
void append(std::string& text, DType part);
void append(std::string& text, const Shape& part);
void append_integer(std::string& text, long long part);
void append_integer(std::string& text, unsigned long long part);
inline void append(std::string& text, char part) { text += part; }
template <std::integral T>
void append(std::string& text, T part) {
  append_integer(text,
                 static_cast<std::conditional_t<std::is_signed_v<T>, long long, unsigned long long>>(part));
}
[[noreturn]] void throw_error(const std::string& message);
}  // namespace text_detail

/// Joins strings, numbers, types and shapes. It compiles far faster than std::format.
template <class... Parts>
std::string str(const Parts&... parts) {
  std::string text;
  (text_detail::append(text, parts), ...);
  return text;
}

/// Throws an Error. Say the cause only: callers further up add the node and the file.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  text_detail::throw_error(str(parts...));
}

}  // namespace blocq

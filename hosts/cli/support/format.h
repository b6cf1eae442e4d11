#pragma once

#include <cstdint>
#include <sstream>
#include <string>
#include <vector>

namespace blocq::cli {

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

std::string fixed(double value, int decimals);
/// A share from 0 to 1. It shows as 0% or 100% only if it is exactly that.
std::string percent(double share);
/// Such as "12.3 ms".
std::string duration(double seconds);
/// Such as "1.81 G".
std::string large_number(std::int64_t number);
/// Such as "1 region" or "2 regions".
std::string count_of(std::size_t count, std::string_view noun);
/// The first few names, made printable, and how many more there are.
std::string list_of(const std::vector<std::string>& names, std::size_t most);
/// Printable and at most `width` characters. It keeps the end, where names from exporters differ.
std::string shortened(std::string_view name, std::size_t width);

using Row = std::vector<std::string>;
/// Lines up printable cells. `alignment` has an 'l' or 'r' for each column.
std::string table(const std::vector<Row>& rows, std::string_view alignment);

}  // namespace blocq::cli

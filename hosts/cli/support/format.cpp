#include "support/format.h"

#include <algorithm>
#include <iomanip>

#include "blocq/text.h"

namespace blocq::cli {
namespace {

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) != 0x80; }
std::size_t width_of(std::string_view text) { return std::ranges::count_if(text, starts_character); }

std::string three_digits(double value) { return fixed(value, value < 10 ? 2 : value < 100 ? 1 : 0); }

}  // namespace

std::string fixed(double value, int decimals) {
  return concat(std::fixed, std::setprecision(decimals), value);
}

std::string percent(double share) {
  if (share <= 0) return "0%";
  if (share >= 1) return "100%";
  return share < 0.0005 ? "<0.1%" : fixed(std::min(100 * share, 99.9), 1) + '%';
}

std::string duration(double seconds) {
  if (seconds >= 1) return three_digits(seconds) + " s";
  return seconds >= 1e-3 ? three_digits(seconds * 1e3) + " ms" : three_digits(seconds * 1e6) + " us";
}

std::string large_number(std::int64_t number) {
  const auto value = static_cast<double>(number);
  if (value >= 1e9) return three_digits(value / 1e9) + " G";
  return value >= 1e6 ? three_digits(value / 1e6) + " M" : std::to_string(number);
}

std::string count_of(std::size_t count, std::string_view noun) {
  return concat(count, ' ', noun, count == 1 ? "" : "s");
}

std::string list_of(const std::vector<std::string>& names, std::size_t most) {
  std::string text;
  for (std::size_t i = 0; i < std::min(most, names.size()); ++i)
    text += (i > 0 ? ", " : "") + printable(names[i]);
  return names.size() > most ? concat(text, " and ", names.size() - most, " more") : text;
}

std::string shortened(std::string_view name, std::size_t width) {
  std::string text = printable(name);
  if (width_of(text) <= width) return text;
  std::size_t start = text.size();
  for (std::size_t kept = 3; kept < width;) kept += starts_character(text[--start]) ? 1 : 0;
  return "..." + text.substr(start);
}

std::string table(const std::vector<Row>& rows, std::string_view alignment) {
  // A longer cell pushes the rest of its own row aside, rather than every row.
  constexpr std::size_t kWidest = 60;
  std::vector<std::size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], std::min(width_of(row[i]), kWidest));
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - std::min(widths[i], width_of(row[i])), ' ');
      line += (alignment[i] == 'r' ? padding + row[i] : row[i] + padding) + "  ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

}  // namespace blocq::cli

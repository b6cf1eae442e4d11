#include "blocq/options.h"

#include <array>
#include <charconv>

#include "base/text.h"

namespace blocq {
namespace {

// In the order of the enumerations.
constexpr std::array<std::string_view, 7> kIsaNames = {
    "native", "sse41", "avx2", "avx2_vnni", "avx512_core", "avx512_core_vnni", "avx512_core_amx"};
constexpr std::array<std::string_view, 2> kInt8KernelNames = {"auto", "dnnl"};
constexpr std::array<std::string_view, 2> kPrecisionNames = {"strict", "fast"};

std::size_t position_of(std::string_view name, std::span<const std::string_view> names,
                        std::string_view option) {
  std::string choices;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (names[i] == name) return i;
    choices += str(i == 0 ? "" : ", ", names[i]);
  }
  fail("unknown ", option, ' ', quote(name), "; the choices are ", choices);
}

template <class Number>
Number parse_number(std::string_view text, std::string_view kind) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end != text.end() || text.starts_with('-'))
    fail(quote(text), " is not a ", kind);
  return number;
}

}  // namespace

std::string_view to_string(Isa isa) { return kIsaNames.at(static_cast<std::size_t>(isa)); }
std::string_view to_string(Int8Kernels kernels) {
  return kInt8KernelNames.at(static_cast<std::size_t>(kernels));
}
std::string_view to_string(Precision precision) {
  return kPrecisionNames.at(static_cast<std::size_t>(precision));
}
Isa parse_isa(std::string_view name) { return static_cast<Isa>(position_of(name, kIsaNames, "isa")); }

Int8Kernels parse_int8_kernels(std::string_view name) {
  return static_cast<Int8Kernels>(position_of(name, kInt8KernelNames, "int8_kernels"));
}

Precision parse_precision(std::string_view name) {
  return static_cast<Precision>(position_of(name, kPrecisionNames, "precision"));
}

bool parse_flag(std::string_view text) {
  if (text == "1" || text == "true" || text == "True") return true;
  if (text == "0" || text == "false" || text == "False") return false;
  fail(quote(text), " is neither 0 nor 1");
}

std::string_view option_names() {
  return "threads, isa, int8_kernels, dense_layout, offload, require_offload, require_quantized, "
         "memory_limit, precision, seed";
}

bool set_option(Options& options, std::string_view name, std::string_view text) {
  if (name == "threads") {
    options.threads = parse_number<int>(text, "count");
  } else if (name == "isa") {
    options.isa = parse_isa(text);
  } else if (name == "int8_kernels") {
    options.int8_kernels = parse_int8_kernels(text);
  } else if (name == "dense_layout") {
    options.dense_layout = text;
  } else if (name == "offload") {
    options.offload = parse_flag(text);
  } else if (name == "require_offload") {
    options.require_offload = parse_flag(text);
  } else if (name == "require_quantized") {
    options.require_quantized = parse_number<double>(text, "share");
  } else if (name == "memory_limit") {
    options.memory_limit = parse_number<std::uint64_t>(text, "count");
  } else if (name == "precision") {
    options.precision = parse_precision(text);
  } else if (name == "seed") {
    options.seed = parse_number<std::uint32_t>(text, "32-bit seed");
  } else {
    return false;
  }
  return true;
}

}  // namespace blocq

#include "blocq/options.h"

#include <array>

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

}  // namespace blocq

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "blocq/error.h"

namespace blocq {

/// A cap on the instruction set. It is process-wide: every session of a process must ask for the same one.
enum class Isa : std::uint8_t { Native, Sse41, Avx2, Avx2Vnni, Avx512Core, Avx512CoreVnni, Avx512CoreAmx };

enum class Int8Kernels : std::uint8_t {
  /// Each layer gets the fastest exact kernel, oneDNN's or Blocq's own.
  Auto,
  /// oneDNN primitives only, still exactly.
  Dnnl,
};

enum class Precision : std::uint8_t {
  /// Float layers multiply in float32.
  Strict,
  /// Layers may round their operands to a narrower type that the CPU multiplies faster: float ones to
  /// bfloat16, and those whose weights alone are quantized their data to 8 bits.
  Fast,
};

struct Options {
  /// 0 follows CPU affinity and the cgroup quota.
  int threads = 0;
  Isa isa = Isa::Native;
  Int8Kernels int8_kernels = Int8Kernels::Auto;
  /// If false, the whole model runs on the generic fallback.
  bool offload = true;
  /// "auto", or a layout string such as "NC16n4c" in which to store dense weights.
  std::string dense_layout = "auto";
  /// Refuse the model if any conv or dense would run on the fallback.
  bool require_offload = false;
  /// The bytes that one call or one folded constant may ask for, apart from weights and inputs. 0 is the
  /// cgroup's limit or the machine's memory.
  std::uint64_t memory_limit = 0;
  /// Refuse the model if Explanation::quantized_mac_share is below this, for the shapes that explain()
  /// assumes.
  double require_quantized = 0;
  Precision precision = Precision::Strict;
  /// Seeds the random operators that have no `seed` attribute. Without it, each load draws other numbers.
  std::optional<std::uint32_t> seed = std::nullopt;
};

/// The names that flags and Python use. The parsers throw an error that lists the choices.
BLOCQ_API std::string_view to_string(Isa isa);
BLOCQ_API std::string_view to_string(Int8Kernels kernels);
BLOCQ_API std::string_view to_string(Precision precision);
BLOCQ_API Isa parse_isa(std::string_view name);
BLOCQ_API Int8Kernels parse_int8_kernels(std::string_view name);
BLOCQ_API Precision parse_precision(std::string_view name);

/// Sets the member of that name from text, such as "threads" from "2" or "offload" from "false". Returns
/// false if there is no such member, and throws if the text does not suit it.
BLOCQ_API bool set_option(Options& options, std::string_view name, std::string_view text);
/// The names that set_option() knows, separated by commas.
BLOCQ_API std::string_view option_names();
/// Takes 0, 1, true and false, the last two with a capital too.
BLOCQ_API bool parse_flag(std::string_view text);

}  // namespace blocq

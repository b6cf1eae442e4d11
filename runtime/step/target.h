#pragma once

#include <cstdint>

#include "blocq/options.h"

namespace blocq {

/// What kernel selection knows of a CPU, after any cap on the instruction set. It is plain data, so that
/// tests can describe any CPU.
struct Target {
  enum class Architecture : std::uint8_t { X86, Arm, Other };

  Architecture architecture = Architecture::Other;
  /// x86 only. Isa::Native stands for anything below SSE4.1.
  Isa isa = Isa::Native;
  /// Arm only.
  bool dot_product = false;
  /// Whether it multiplies bfloat16: with AMX, or with AVX-512's BF16 extension, which a cap turns off.
  bool bfloat16 = false;

  bool operator==(const Target&) const = default;
};

/// Whether the CPU sums 8-bit products straight into 32 bits.
constexpr bool has_fast_int8(const Target& target) {
  if (target.architecture == Target::Architecture::Arm) return target.dot_product;
  return target.architecture == Target::Architecture::X86 &&
         (target.isa == Isa::Avx2Vnni || target.isa == Isa::Avx512CoreVnni ||
          target.isa == Isa::Avx512CoreAmx);
}

}  // namespace blocq

#pragma once

#include <cstdint>

#include "blocq/options.h"

namespace blocq {

/// What kernel selection knows of a CPU, after any cap. Plain data, so tests can describe
/// any.
struct Target {
  enum class Architecture : std::uint8_t { X86, Arm, Other };

  Architecture architecture = Architecture::Other;
  /// x86 only. Isa::Native stands for anything below SSE4.1.
  Isa isa = Isa::Native;
  /// Arm only.
  bool dot_product = false;
  /// Whether it multiplies bfloat16: with AMX, or with AVX-512's BF16 extension, which a cap turns off.
  bool bfloat16 = false;
};

constexpr bool x86_has_fast_int8(Isa isa) {
  return isa == Isa::Avx2Vnni || isa == Isa::Avx512CoreVnni || isa == Isa::Avx512CoreAmx;
}
constexpr bool arm_has_fast_int8(const Target& target) { return target.dot_product; }

/// Whether the CPU sums 8-bit products straight into 32 bits.
constexpr bool has_fast_int8(const Target& target) {
  return (target.architecture == Target::Architecture::X86 && x86_has_fast_int8(target.isa)) ||
         (target.architecture == Target::Architecture::Arm && arm_has_fast_int8(target));
}

}  // namespace blocq

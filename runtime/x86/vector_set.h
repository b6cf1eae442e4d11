#pragma once

#include <cstdint>
#include <string_view>

namespace blocq::x86 {

/// The instruction sets that Blocq's own int8 kernels are built for.
enum class VectorSet : std::uint8_t { Avx2, Avx512Vnni };

constexpr std::string_view name_of(VectorSet set) { return set == VectorSet::Avx2 ? "avx2" : "avx512_vnni"; }
/// The 32-bit lanes of a vector.
constexpr std::int64_t lanes_of(VectorSet set) { return set == VectorSet::Avx2 ? 8 : 16; }

}  // namespace blocq::x86

// For files that Highway compiles once per instruction set: whether this pass is for one of the above, and
// that set's version of a function.
#define BLOCQ_X86_PASS (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3_DL)
#define BLOCQ_X86_DISPATCH(set, function) \
  ((set) == x86::VectorSet::Avx2 ? N_AVX2::function : N_AVX3_DL::function)

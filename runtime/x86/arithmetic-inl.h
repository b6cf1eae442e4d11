// Included once per instruction set, hence Highway's guard.
#if defined(BLOCQ_X86_ARITHMETIC_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BLOCQ_X86_ARITHMETIC_INL_H
#undef BLOCQ_X86_ARITHMETIC_INL_H
#else
#define BLOCQ_X86_ARITHMETIC_INL_H
#endif

#include "runtime/kernels/vector-inl.h"
#include "runtime/x86/arithmetic.h"
#include "runtime/x86/vector_set.h"

#if BLOCQ_X86_PASS
HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {

/// What multiplies bytes on this instruction set.
inline constexpr x86::Arithmetic kByteArithmetic =
    HWY_TARGET == HWY_AVX2 ? x86::Arithmetic::SplitPairs : x86::Arithmetic::Quads;

/// One step in every lane. The assembly pins each sum to its register: from intrinsics, GCC copies and spills
/// them.
template <x86::Arithmetic kArithmetic>
HWY_INLINE void accumulate(I32s& sums, I32s data, I32s weights) {
#if HWY_TARGET == HWY_AVX2
  __m256i products;
  if constexpr (kArithmetic == x86::Arithmetic::Widened) {
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+x"(sums.raw), "=&x"(products)
        : "x"(data.raw), "x"(weights.raw));
  } else {
    asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
        : "+x"(sums.raw), "=&x"(products)
        : "x"(data.raw), "x"(weights.raw), "x"(hn::Set(kI16, 1).raw));
  }
#else
  if constexpr (kArithmetic == x86::Arithmetic::Widened) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(data.raw), "v"(weights.raw));
  } else {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(data.raw), "v"(weights.raw));
  }
#endif
}

/// One step of a tile's row.
template <x86::Arithmetic kArithmetic, int kVectors>
HWY_INLINE void accumulate_row(I32s (&sums)[kVectors], I32s data, const I32s (&weights)[kVectors]) {
#if HWY_TARGET == HWY_AVX2
  if constexpr (kArithmetic == x86::Arithmetic::Widened && kVectors == 2) {
    // With both multiplications first, fewer additions take a multiplier's port.
    __m256i products;
    asm("vpmaddwd %4, %3, %2\n\tvpmaddwd %5, %3, %3\n\tvpaddd %2, %0, %0\n\tvpaddd %3, %1, %1"
        : "+x"(sums[0].raw), "+x"(sums[1].raw), "=&x"(products), "+x"(data.raw)
        : "x"(weights[0].raw), "x"(weights[1].raw));
    return;
  }
#endif
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) accumulate<kArithmetic>(sums[v], data, weights[v]);
}

}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif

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

}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif

#pragma once

#include "runtime/micro/x86/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE::bounded {

/// Adds a Summing::Whole stretch to a tile that is two AVX2 vectors wide. Most of a model's time goes here.
/// Stretches are short, so it pays to let the first step set the lanes instead of adding to zeros. That needs
/// assembly: the tile takes every register, and GCC copies them all between that step and the loop.
///
/// Row r has its lanes in ymm(r) and ymm(6 + r). ymm12 and ymm13 hold the weights.
template <bool kCentred, int kRows>
HWY_INLINE void add_whole_stretch(std::int32_t* sums, const own::Stretch& stretch, const std::byte* weights,
                                  std::int64_t step_stride, Prefetcher& prefetcher) {
  static_assert(own::burst_offset(1) == 32 && own::burst_offset(3) == 16 && own::start_index(3) == 4);
  const std::byte* data = stretch.data;
  const std::byte* end = data + stretch.count * own::kTileBurstBytes;
  asm volatile(R"(
    .macro each_row action:vararg
      \action 0, 6, 0, 0
      .if %c[rows] > 1; \action 1, 7, 32, 4; .endif
      .if %c[rows] > 2; \action 2, 8, 64, 8; .endif
      .if %c[rows] > 3; \action 3, 9, 16, 16; .endif
      .if %c[rows] > 4; \action 4, 10, 48, 20; .endif
      .if %c[rows] > 5; \action 5, 11, 80, 24; .endif
    .endm
    .macro multiply offset, low, high
      vpbroadcastd \offset(%[data]), %%ymm14
      .if %c[centred]
        vpmaddubsw %%ymm14, %%ymm12, %%ymm\low
        vpmaddubsw %%ymm14, %%ymm13, %%ymm\high
      .else
        vpmaddubsw %%ymm12, %%ymm14, %%ymm\low
        vpmaddubsw %%ymm13, %%ymm14, %%ymm\high
      .endif
    .endm
    .macro start_row low, high, offset, start
      multiply \offset, \low, \high
      .if %c[centred]
        vpbroadcastd \start(%[starts]), %%ymm15
        vpaddw %%ymm15, %%ymm\low, %%ymm\low
        vpaddw %%ymm15, %%ymm\high, %%ymm\high
      .endif
    .endm
    .macro add_to_row step, low, high, offset, start
      multiply 4*\step+\offset, 15, 14
      vpaddw %%ymm15, %%ymm\low, %%ymm\low
      vpaddw %%ymm14, %%ymm\high, %%ymm\high
    .endm
    .macro widen_row low, high, offset, start
      vpmaddwd %%ymm12, %%ymm\low, %%ymm\low
      vpmaddwd %%ymm12, %%ymm\high, %%ymm\high
      vpaddd 64*\low(%[sums]), %%ymm\low, %%ymm\low
      vpaddd 64*\low+32(%[sums]), %%ymm\high, %%ymm\high
      vmovdqa %%ymm\low, 64*\low(%[sums])
      vmovdqa %%ymm\high, 64*\low+32(%[sums])
    .endm
    .macro next_weights
      vmovdqu (%[weights]), %%ymm12
      vmovdqu 32(%[weights]), %%ymm13
      add %[step_stride], %[weights]
    .endm

      next_weights
      each_row start_row
      jmp 2f
    1:
      next_weights
      each_row add_to_row 0,
    2:
      prefetcht1 (%[upcoming])
      prefetcht1 (%[upcoming], %[upcoming_stride])
      lea (%[upcoming], %[upcoming_stride], 2), %[upcoming]
      .irp step, 1, 2, 3
        next_weights
        each_row add_to_row \step,
      .endr
      add %[burst_bytes], %[data]
      cmp %[end], %[data]
      jne 1b
      vmovdqa %[ones], %%ymm12
      each_row widen_row

    .irp name, each_row, multiply, start_row, add_to_row, widen_row, next_weights
      .purgem \name
    .endr)"
               : [data] "+&r"(data), [weights] "+&r"(weights), [upcoming] "+&r"(prefetcher.next)
               : [end] "r"(end), [step_stride] "r"(step_stride), [upcoming_stride] "r"(prefetcher.stride),
                 [starts] "r"(stretch.starts.data()), [sums] "r"(sums), [ones] "m"(kOnes),
                 [burst_bytes] "i"(own::kTileBurstBytes), [rows] "i"(kRows), [centred] "i"(int{kCentred})
               : "memory", "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",
                 "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
}

}  // namespace blocq::HWY_NAMESPACE::bounded
HWY_AFTER_NAMESPACE();

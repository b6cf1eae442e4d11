#define BLOCQ_VECTOR_TARGET HWY_AVX2
#include "runtime/micro/x86/one_target.h"

#include "runtime/micro/x86/avx2.h"
#include "runtime/micro/x86/describe-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {
namespace {

struct AvxVnni {
  static constexpr Arithmetic kByteArithmetic = Arithmetic::Quads;
  // 6 x 2 of the 16 registers: enough sums to keep two multipliers with a latency of 5 cycles busy.
  static constexpr int tile_rows(Arithmetic /*arithmetic*/) { return 6; }
  static constexpr int kTilePanels = 1;
  static constexpr std::int64_t kStepsPerTurn = 4;

  // Without the prefix, the assembler picks the encoding of AVX-512.
  template <Arithmetic kArithmetic>
  static HWY_INLINE void accumulate(I32s& sums, I32s data, I32s weights) {
    if constexpr (kArithmetic == Arithmetic::Widened) {
      asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums.raw) : "x"(data.raw), "x"(weights.raw));
    } else {
      asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(data.raw), "x"(weights.raw));
    }
  }
};

}  // namespace
}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace blocq::own {

extern constinit const Microkernel kAvxVnniKernel =
    N_AVX2::with_loops<N_AVX2::AvxVnni>({.name = "avx_vnni",
                                         .needs = kAvx2 | kAvxVnni,
                                         .step_cycles = {.quads = 1, .widened = 1},
                                         .finish_cycles = 8,
                                         .depthwise_3x3 = &avx2::kDepthwise3x3});

}  // namespace blocq::own

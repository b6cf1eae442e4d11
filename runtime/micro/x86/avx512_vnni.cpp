#define BLOCQ_VECTOR_TARGET HWY_AVX3
#include "runtime/micro/x86/one_target.h"

#include "runtime/micro/x86/describe-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {
namespace {

struct Avx512Vnni {
  static constexpr Arithmetic kByteArithmetic = Arithmetic::Quads;
  // 6 x 4 of the 32 registers.
  static constexpr int tile_rows(Arithmetic /*arithmetic*/) { return 6; }
  static constexpr int kTilePanels = own::kBlockPanels;
  static constexpr std::int64_t kStepsPerTurn = 1;

  template <Arithmetic kArithmetic>
  static HWY_INLINE void accumulate(I32s& sums, I32s data, I32s weights) {
    if constexpr (kArithmetic == Arithmetic::Widened) {
      asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(data.raw), "v"(weights.raw));
    } else {
      asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(data.raw), "v"(weights.raw));
    }
  }
};

}  // namespace
}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace blocq::own {

extern const Depthwise3x3 kAvx512VnniDepthwise3x3;

extern constinit const Microkernel kAvx512VnniKernel =
    N_AVX3::with_loops<N_AVX3::Avx512Vnni>({.name = "avx512_vnni",
                                            .needs = kAvx512 | kAvx512Vnni,
                                            .step_cycles = {.quads = 1, .widened = 1},
                                            .finish_cycles = 6,
                                            .depthwise_3x3 = &kAvx512VnniDepthwise3x3});

}  // namespace blocq::own

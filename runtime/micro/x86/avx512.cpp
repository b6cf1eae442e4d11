#define BLOCQ_VECTOR_TARGET HWY_AVX3
#include "runtime/micro/x86/one_target.h"

#include "runtime/micro/x86/avx2.h"
#include "runtime/micro/x86/avx512.h"
#include "runtime/micro/x86/depthwise_3x3-inl.h"
#include "runtime/micro/x86/describe-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {
namespace {

/// Without VNNI, as on Skylake servers.
struct Avx512 {
  static constexpr Arithmetic kByteArithmetic = Arithmetic::SplitPairs;
  // 6 x 4 of the 32 registers.
  static constexpr int tile_rows(Arithmetic /*arithmetic*/) { return 6; }
  static constexpr int kTilePanels = own::kBlockPanels;
  static constexpr std::int64_t kStepsPerTurn = 1;

  template <Arithmetic kArithmetic>
  static HWY_INLINE void accumulate(I32s& sums, I32s data, I32s weights) {
    __m512i products;
    if constexpr (kArithmetic == Arithmetic::Widened) {
      asm("vpmaddwd %2, %3, %1\n\tvpaddd %1, %0, %0"
          : "+v"(sums.raw), "=&v"(products)
          : "v"(data.raw), "v"(weights.raw));
    } else {
      asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
          : "+v"(sums.raw), "=&v"(products)
          : "v"(data.raw), "v"(weights.raw), "v"(hn::Set(kI16, 1).raw));
    }
  }
};

}  // namespace
}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace blocq::own {

extern constinit const Microkernel kAvx512Kernel = [] {
  Microkernel kernel = N_AVX3::with_loops<N_AVX3::Avx512>(
      {.name = "avx512",
       .needs = kAvx512,
       .step_cycles = {.split_pairs = 1.55, .bounded_pairs = 1.2, .widened = 1.05},
       .finish_cycles = 6,
       .cut_tile = avx2::cut_tile,
       .depthwise_3x3 = &N_AVX3::depthwise_3x3::kOnPairs});
  kernel.multiply = [](Arithmetic arithmetic, const GemmBlock& block) {
    if (arithmetic == Arithmetic::BoundedPairs) return avx512::multiply_bounded(block);
    N_AVX3::multiply_block<N_AVX3::Avx512>(arithmetic, block);
  };
  return kernel;
}();

}  // namespace blocq::own

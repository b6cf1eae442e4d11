#define BLOCQ_VECTOR_TARGET HWY_AVX2
#include "runtime/micro/x86/one_target.h"

#include "runtime/micro/x86/avx2.h"
#include "runtime/micro/x86/bounded_product-inl.h"
#include "runtime/micro/x86/depthwise_3x3-inl.h"
#include "runtime/micro/x86/describe-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {
namespace {

struct Avx2 {
  static constexpr Arithmetic kByteArithmetic = Arithmetic::SplitPairs;
  // 6 x 2 of the 16 registers, or 5 x 2 beside a vector of ones.
  static constexpr int tile_rows(Arithmetic arithmetic) {
    return arithmetic == Arithmetic::SplitPairs ? 5 : 6;
  }
  static constexpr int kTilePanels = 1;
  // The steps are so short that the loop's own instructions count.
  static constexpr std::int64_t kStepsPerTurn = 4;

  template <Arithmetic kArithmetic>
  static HWY_INLINE void accumulate(I32s& sums, I32s data, I32s weights) {
    __m256i products;
    if constexpr (kArithmetic == Arithmetic::Widened) {
      asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
          : "+x"(sums.raw), "=&x"(products)
          : "x"(data.raw), "x"(weights.raw));
    } else {
      asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
          : "+x"(sums.raw), "=&x"(products)
          : "x"(data.raw), "x"(weights.raw), "x"(hn::Set(kI16, 1).raw));
    }
  }

  /// Both multiplications come first, so that additions less often take an execution port that can multiply.
  static HWY_INLINE void accumulate_widened_row(I32s (&sums)[2], I32s data, const I32s (&weights)[2]) {
    __m256i products;
    asm("vpmaddwd %4, %3, %2\n\tvpmaddwd %5, %3, %3\n\tvpaddd %2, %0, %0\n\tvpaddd %3, %1, %1"
        : "+x"(sums[0].raw), "+x"(sums[1].raw), "=&x"(products), "+x"(data.raw)
        : "x"(weights[0].raw), "x"(weights[1].raw));
  }
};

}  // namespace
}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace blocq::own {

constinit const Depthwise3x3 avx2::kDepthwise3x3 = N_AVX2::depthwise_3x3::kOnPairs;

extern constinit const Microkernel kAvx2Kernel = [] {
  // Bounded sums take from 1.3 to 2.9 cycles, the least for data near its centre and the most for data all
  // over its range. A plan cannot know the data, so the figure is a typical one.
  Microkernel kernel = N_AVX2::with_loops<N_AVX2::Avx2>(
      {.name = "avx2",
       .needs = kAvx2,
       .step_cycles = {.split_pairs = 2.1, .bounded_pairs = 1.5, .widened = 1.4},
       .finish_cycles = 8,
       .cut_tile = avx2::cut_tile,
       .depthwise_3x3 = &avx2::kDepthwise3x3});
  kernel.multiply = [](Arithmetic arithmetic, const GemmBlock& block) {
    if (arithmetic == Arithmetic::BoundedPairs) return N_AVX2::bounded::multiply_block(block);
    N_AVX2::multiply_block<N_AVX2::Avx2>(arithmetic, block);
  };
  return kernel;
}();

}  // namespace blocq::own

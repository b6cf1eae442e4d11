#include "runtime/kernels/attention/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/attention/loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "runtime/kernels/attention/convert-inl.h"
#include "runtime/kernels/attention/few_columns-inl.h"
#include "runtime/kernels/attention/products-inl.h"
#include "runtime/kernels/attention/softmax-inl.h"

namespace blocq::HWY_NAMESPACE {
namespace {

const own::attention::Loops* attention_loops() {
  static constexpr own::attention::Loops kLoops = {.convert = attention::convert,
                                                   .multiply = attention::multiply,
                                                   .multiply_few = attention::multiply_few,
                                                   .tile_columns = attention::kTileVectors * kLanes,
                                                   .multiply_widened = attention::multiply_widened,
                                                   .apply_stage = attention::apply_stage,
                                                   .hide_future = attention::hide_future,
                                                   .exponentiate = attention::exponentiate,
                                                   .round_weights = attention::round_weights,
                                                   .scale_columns = attention::scale_columns,
                                                   .add_sums = attention::add_sums};
  return &kLoops;
}

}  // namespace
}  // namespace blocq::HWY_NAMESPACE

#if HWY_ONCE
namespace blocq {

HWY_EXPORT(attention_loops);

const own::attention::Loops& own::attention::vector_loops() {
  return *HWY_DYNAMIC_DISPATCH(attention_loops)();
}

}  // namespace blocq
#endif

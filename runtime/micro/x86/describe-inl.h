#pragma once

#include "runtime/micro/x86/blockwise-inl.h"
#include "runtime/micro/x86/depthwise-inl.h"
#include "runtime/micro/x86/product-inl.h"
#include "runtime/micro/x86/winograd-inl.h"

namespace blocq::HWY_NAMESPACE {

/// Fills in a microkernel's loops from a class of instructions, which has:
///
/// - kByteArithmetic: how it multiplies bytes, Quads or SplitPairs. It also has Widened.
/// - accumulate<kArithmetic>(sums, data, weights): one step in every lane. Write it in assembly, which pins
///   each sum to its register: from intrinsics, GCC copies and spills them.
/// - tile_rows(arithmetic) and kTilePanels: a tile, whose sums must leave registers for its operands.
/// - kStepsPerTurn: how far to unroll the inner loop.
template <class Instructions>
constexpr own::Microkernel with_loops(own::Microkernel kernel) {
  using Finishes = own::Microkernel::Finishes;
  kernel.lanes = kLanes;
  kernel.tile_panels = Instructions::kTilePanels;
  kernel.finishes = kHasByteMasks ? Finishes::All : Finishes::WholeVectors;
  kernel.multiply = multiply_block<Instructions>;
  kernel.sum_rows = sum_rows;
  kernel.widen = widen;
  kernel.transform_input = transform_input;
  kernel.transform_output = transform_output;
  kernel.record_histories = record_histories;
  kernel.multiply_histories = multiply_histories<Instructions>;
  kernel.multiply_blockwise = blockwise::multiply<Instructions>;
  return kernel;
}

}  // namespace blocq::HWY_NAMESPACE

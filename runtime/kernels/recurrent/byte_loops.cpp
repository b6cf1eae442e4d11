#include "runtime/kernels/recurrent/byte_loops.h"

#include <cstring>

#include "runtime/micro/gemm_block.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/recurrent/byte_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "runtime/micro/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {
namespace {

/// The sum of this many steps fits int16: each adds two products of at most 15 x 128.
constexpr std::int64_t kStepsIn16Bits = 8;
constexpr int kVectorsOfPanel = own::kPanelColumns / kLanes;

std::int32_t split_codes(const std::uint8_t* codes, std::int64_t count, std::uint8_t* low,
                         std::uint8_t* high) {
  const hn::ScalableTag<std::uint64_t> u64;
  auto total = hn::Zero(u64);
  for (std::int64_t i = 0; i < count; i += 4 * kLanes) {
    const U8s bytes = load_up_to(kU8, codes + i, count - i);
    total = hn::Add(total, hn::SumsOf8(bytes));
    store_up_to(hn::And(bytes, hn::Set(kU8, 15)), kU8, low + i, count - i);
    store_up_to(hn::ShiftRight<4>(bytes), kU8, high + i, count - i);
  }
  return static_cast<std::int32_t>(hn::ReduceSum(u64, total));
}

HWY_INLINE U8s step_in_every_lane(const std::uint8_t* row, std::int64_t step) {
  std::int32_t bytes = 0;
  std::memcpy(&bytes, row + step * own::kStepBytes, sizeof bytes);
  return hn::BitCast(kU8, hn::Set(kI32, bytes));
}

HWY_INLINE void accumulate(I16s& sums, I16s products) {
  sums += products;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  // Without this barrier, GCC regroups the additions and runs out of registers.
  asm("" : "+x"(sums.raw));
#endif
}

HWY_INLINE void add_steps(const own::Nibbles& row, const std::byte* panel, std::int64_t first,
                          std::int64_t count, I32s (&totals)[kVectorsOfPanel]) {
  const hn::ScalableTag<std::int8_t> i8;
  I16s low_sums[kVectorsOfPanel];
  I16s high_sums[kVectorsOfPanel];
  HWY_UNROLL(4)
  for (int v = 0; v < kVectorsOfPanel; ++v) low_sums[v] = high_sums[v] = hn::Zero(kI16);
  HWY_UNROLL(8)
  for (std::int64_t i = 0; i < count; ++i) {
    const U8s low = step_in_every_lane(row.low, first + i);
    const U8s high = step_in_every_lane(row.high, first + i);
    const auto* line = reinterpret_cast<const std::int8_t*>(panel + (first + i) * own::kPanelStepBytes);
    HWY_UNROLL(4)
    for (int v = 0; v < kVectorsOfPanel; ++v) {
      const auto weights = hn::LoadU(i8, line + v * sizeof(I32s));
      accumulate(low_sums[v], hn::SatWidenMulPairwiseAdd(kI16, low, weights));
      accumulate(high_sums[v], hn::SatWidenMulPairwiseAdd(kI16, high, weights));
    }
  }
  HWY_UNROLL(4)
  for (int v = 0; v < kVectorsOfPanel; ++v) {
    totals[v] += hn::WidenMulPairwiseAdd(kI32, low_sums[v], hn::Set(kI16, 1)) +
                 hn::WidenMulPairwiseAdd(kI32, high_sums[v], hn::Set(kI16, 16));
  }
}

void multiply_nibbles(const own::Nibbles& row, const std::byte* panel, std::int32_t* sums) {
  I32s totals[kVectorsOfPanel];
  HWY_UNROLL(4)
  for (I32s& total : totals) total = hn::Zero(kI32);
  std::int64_t step = 0;
  for (; step + kStepsIn16Bits <= row.steps; step += kStepsIn16Bits)
    add_steps(row, panel, step, kStepsIn16Bits, totals);
  for (; step < row.steps; ++step) add_steps(row, panel, step, 1, totals);
  HWY_UNROLL(4)
  for (int v = 0; v < kVectorsOfPanel; ++v) hn::StoreU(totals[v], kI32, sums + v * kLanes);
}

void scale_sums(const own::RowScaling& given, const std::int32_t* sums, std::int64_t count, float* results) {
  const own::RowScaling scaling = given;
  const hn::Rebind<std::int8_t, decltype(kI32)> quarter;
  for (std::int64_t i = 0; i < count; i += kLanes) {
    const std::int64_t left = count - i;
    const I32s zero_points = hn::PromoteTo(kI32, load_up_to(quarter, scaling.zero_points + i, left));
    const I32s exact =
        load_up_to(kI32, sums + i, left) -
        load_up_to(kI32, scaling.column_sums + i, left) * hn::Set(kI32, scaling.data_zero_point) -
        zero_points * hn::Set(kI32, scaling.row_sum);
    const F32s scales = load_up_to(kF32, scaling.scales + i, left) * hn::Set(kF32, scaling.data_scale);
    store_up_to(hn::ConvertTo(kF32, exact) * scales, kF32, results + i, left);
  }
}

const own::ByteLoops* recurrent_byte_loops() {
  static constexpr own::ByteLoops kLoops = {split_codes, multiply_nibbles, scale_sums};
  return &kLoops;
}

}  // namespace
}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace blocq {

HWY_EXPORT(recurrent_byte_loops);

const own::ByteLoops& own::byte_loops() { return *HWY_DYNAMIC_DISPATCH(recurrent_byte_loops)(); }

}  // namespace blocq
#endif

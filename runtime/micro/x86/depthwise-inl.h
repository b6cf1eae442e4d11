#pragma once

#include "runtime/micro/x86/one_target.h"

// The loops of depthwise_lines.h. describe-inl.h says what `Instructions` has.
HWY_BEFORE_NAMESPACE();
namespace blocq::HWY_NAMESPACE {

using own::Arithmetic;

template <int kBits>
void record(const own::HistoryLine line, std::int32_t* output) {
  const I32s padding = hn::Set(kI32, line.zero_point);
  for (std::int64_t channel = 0; channel < line.channels; channel += kLanes) {
    I32s history = hn::Zero(kI32);
    const auto push = [&](I32s pixel) HWY_ATTR {
      history = hn::Or(hn::ShiftLeft<kBits>(history), pixel);
      hn::Store(history, kI32, output);
      output += kLanes;
    };
    for (std::int64_t x = 0; x < line.padding_before; ++x) push(padding);
    for (std::int64_t x = 0; x < line.real_pixels; ++x) {
      push(hn::PromoteTo(kI32, load_up_to(kQuarterU8, line.input + x * line.pixel_stride + channel,
                                          line.channels - channel)));
    }
    for (std::int64_t x = line.padding_before + line.real_pixels; x < line.length; ++x) push(padding);
  }
}

// With the number of steps fixed, the weights stay in registers; 0 stands for any number.
template <class Instructions, Arithmetic kArithmetic, int kSteps>
void multiply_line(const own::DepthwiseLine line, std::int32_t* sums, std::int64_t sums_stride) {
  const std::int64_t steps = kSteps > 0 ? kSteps : std::ssize(line.steps);
  for (std::int64_t channel = 0; channel < line.channels; channel += kLanes) {
    const std::int32_t* weights = line.weights + channel * steps;
    I32s held[kSteps + 1];
    const std::int32_t* histories[kSteps + 1];
    HWY_UNROLL(6)
    for (int step = 0; step < kSteps; ++step) {
      held[step] = hn::Load(kI32, weights + step * kLanes);
      histories[step] = line.steps[step];
    }
    std::int32_t* output = sums + channel;
    for (std::int64_t x = 0, at = channel * line.length; x < line.pixels;
         ++x, at += line.stride * kLanes, output += sums_stride) {
      I32s sum = hn::Zero(kI32);
      HWY_UNROLL(6)
      for (int step = 0; step < kSteps; ++step)
        Instructions::template accumulate<kArithmetic>(sum, hn::Load(kI32, histories[step] + at), held[step]);
      for (std::int64_t step = kSteps; step < steps; ++step) {
        Instructions::template accumulate<kArithmetic>(sum, hn::Load(kI32, line.steps[step] + at),
                                                       hn::Load(kI32, weights + step * kLanes));
      }
      hn::Store(sum, kI32, output);
    }
  }
}

template <class Instructions, Arithmetic kArithmetic>
void multiply_any(const own::DepthwiseLine& line, std::int32_t* sums, std::int64_t sums_stride) {
  constexpr int kStepsOf3x3 = kArithmetic == Arithmetic::Widened ? 6 : 3;
  (line.steps.size() == kStepsOf3x3 ? multiply_line<Instructions, kArithmetic, kStepsOf3x3>
                                    : multiply_line<Instructions, kArithmetic, 0>)(line, sums, sums_stride);
}

inline void record_histories(Arithmetic arithmetic, const own::HistoryLine& line, std::int32_t* histories) {
  (arithmetic == Arithmetic::Widened ? record<16> : record<8>)(line, histories);
}

template <class Instructions>
void multiply_histories(Arithmetic arithmetic, const own::DepthwiseLine& line, std::int32_t* sums,
                        std::int64_t sums_stride) {
  if constexpr (Instructions::kByteArithmetic == Arithmetic::Quads) {
    if (arithmetic == Arithmetic::Quads)
      return multiply_any<Instructions, Arithmetic::Quads>(line, sums, sums_stride);
  }
  multiply_any<Instructions, Arithmetic::Widened>(line, sums, sums_stride);
}

}  // namespace blocq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

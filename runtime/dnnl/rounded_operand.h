#pragma once

#include <cstdint>

#include "base/parallel.h"
#include "ops/support/cast.h"
#include "runtime/step/scratch_plan.h"

namespace blocq::onednn {

/// An input of a step in the type that its primitives multiply. A float32 one is rounded into the scratch if
/// that type is bfloat16.
class RoundedOperand {
 public:
  RoundedOperand(const StepRequest& request, std::size_t input, DType multiplied, ScratchPlan& scratch)
      : input_(input),
        count_(multiplied == DType::BFloat16 ? element_count(request.inputs[input].shape) : 0),
        offset_(scratch.reserve(DType::BFloat16, {count_})) {}

  /// For Step::rounds_to().
  DType rounds_to() const { return count_ == 0 ? DType::Undefined : DType::BFloat16; }

  const void* read(const StepArguments& arguments) const {
    constexpr std::int64_t kGrain = 1 << 14;
    if (count_ == 0) return arguments.inputs[input_];
    const auto* values = static_cast<const float*>(arguments.inputs[input_]);
    auto* rounded = scratch_at<std::uint16_t>(arguments, offset_);
    parallel_for(count_, kGrain, [&](std::int64_t begin, std::int64_t end) {
      convert(DType::Float32, values + begin, DType::BFloat16, rounded + begin, end - begin);
    });
    return rounded;
  }

 private:
  std::size_t input_;
  /// The number of elements to round; 0 if the input is used as it is.
  std::int64_t count_;
  std::size_t offset_;
};

}  // namespace blocq::onednn

#include "runtime/dnnl/matmul/padded_depth.h"

#include <cstring>

#include "base/memory.h"
#include "base/parallel.h"
#include "ops/fused/contraction.h"

namespace blocq::onednn {
namespace {

constexpr std::int64_t kTileDepth = 64;
constexpr std::int64_t kSafeColumns = 32;
constexpr std::int64_t kGrainBytes = 1 << 16;

/// Copies `count` runs of `length` bytes, each followed by zeros up to `padded_length`.
const std::byte* pad_runs(const void* from, std::int64_t count, std::int64_t length,
                          std::int64_t padded_length, std::byte* to) {
  parallel_for(count, kGrainBytes / padded_length, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t run = begin; run < end; ++run) {
      std::memcpy(to + run * padded_length, static_cast<const std::byte*>(from) + run * length, length);
      std::memset(to + run * padded_length + length, 0, padded_length - length);
    }
  });
  return to;
}

}  // namespace

PaddedDepth::PaddedDepth(const StepRequest& request, const MatMulProblem& problem, ScratchPlan& scratch)
    : padded_(problem), depth_(problem.depth) {
  const bool on_tiles =
      request.target.isa == Isa::Avx512CoreAmx && request.inputs[kData].type != DType::Float32;
  if (on_tiles && depth_ > kTileDepth && problem.columns > kSafeColumns)
    padded_.depth = round_up(depth_, kTileDepth);
  if (!pads()) return;
  left_ = scratch.reserve(DType::UInt8, {padded_.left_count, padded_.rows, padded_.depth});
  right_ = scratch.reserve(DType::Int8, {padded_.right_count, padded_.depth, padded_.columns});
}

const std::byte* PaddedDepth::left(const StepArguments& arguments) const {
  if (!pads()) return static_cast<const std::byte*>(arguments.inputs[kData]);
  return pad_runs(arguments.inputs[kData], padded_.left_count * padded_.rows, depth_, padded_.depth,
                  arguments.scratch + left_);
}

const std::byte* PaddedDepth::right(const StepArguments& arguments) const {
  if (!pads()) return static_cast<const std::byte*>(arguments.inputs[kWeight]);
  return pad_runs(arguments.inputs[kWeight], padded_.right_count, depth_ * padded_.columns,
                  padded_.depth * padded_.columns, arguments.scratch + right_);
}

}  // namespace blocq::onednn

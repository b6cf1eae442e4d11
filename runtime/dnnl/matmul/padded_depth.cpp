#include "runtime/dnnl/matmul/padded_depth.h"

#include <cstring>

#include "base/memory.h"
#include "base/parallel.h"

namespace blocq::onednn {
namespace {

constexpr std::int64_t kTileBytes = 64;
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

PaddedDepth::PaddedDepth(const StepRequest& request, const MatMulProblem& problem, DType multiplied,
                         ScratchPlan& scratch)
    : padded_(problem),
      depth_(problem.depth),
      element_bytes_(static_cast<std::int64_t>(element_size(multiplied))) {
  const bool on_tiles = request.target.isa == Isa::Avx512CoreAmx && multiplied != DType::Float32;
  const std::int64_t tile_depth = kTileBytes / element_bytes_;
  if (on_tiles && depth_ > tile_depth && problem.columns > kSafeColumns)
    padded_.depth = round_up(depth_, tile_depth);
  if (!pads()) return;
  left_ = scratch.reserve(multiplied, {padded_.left_count, padded_.rows, padded_.depth});
  right_ = scratch.reserve(multiplied, {padded_.right_count, padded_.depth, padded_.columns});
}

const std::byte* PaddedDepth::left(const void* operand, const StepArguments& arguments) const {
  if (!pads()) return static_cast<const std::byte*>(operand);
  return pad_runs(operand, padded_.left_count * padded_.rows, depth_ * element_bytes_,
                  padded_.depth * element_bytes_, arguments.scratch + left_);
}

const std::byte* PaddedDepth::right(const void* operand, const StepArguments& arguments) const {
  if (!pads()) return static_cast<const std::byte*>(operand);
  const std::int64_t row_bytes = padded_.columns * element_bytes_;
  return pad_runs(operand, padded_.right_count, depth_ * row_bytes, padded_.depth * row_bytes,
                  arguments.scratch + right_);
}

}  // namespace blocq::onednn

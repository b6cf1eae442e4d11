#include "runtime/kernels/attention/problem.h"

#include <algorithm>

#include "base/memory.h"
#include "runtime/kernels/product/panel_product.h"

namespace blocq::own::attention {
namespace {

using enum FusedAttention::Input;
using Type = Encoding::Type;

/// With more blocks of queries than this, K and V are copied first. In place, their rows are a whole token
/// apart, and so compete for a few sets of the caches.
constexpr std::int64_t kMostBlocksInPlace = 1;

Microkernel microkernel_for(const Target& target, const Loops& loops) {
  if (target.architecture == Target::Architecture::X86) {
    const Microkernel& best = best_microkernel(cpu_features(target.isa));
    if (best.needs != 0 && target.isa != Isa::Native) return best;
  }
  return {.name = "widened", .step_cycles = {.widened = 4}, .multiply = loops.multiply_widened};
}

/// A microkernel's rows are unsigned bytes and its panels signed ones, or both are int16.
Encoding integer_encoding(const Microkernel& micro, const Quantization& quantization, bool in_panels) {
  if (arithmetic_for_any_operands(micro) == Arithmetic::Widened) return {Type::Int16};
  const std::int32_t unsigned_zero = quantization.zero_point - quantization.lowest();
  return in_panels ? Encoding{Type::Int8, unsigned_zero - 128} : Encoding{Type::UInt8, unsigned_zero};
}

ScratchLayout layout_of(const Problem& problem) {
  const AttentionShape& shape = problem.shape;
  const std::int64_t width = std::min(kBlockQueries, round_up(shape.queries, kPanelColumns));
  const std::int64_t features = std::max(problem.padded_features, shape.value_features);
  ScratchLayout layout;
  const auto reserve = [&](std::int64_t rows, std::int64_t columns, std::int64_t element_bytes = 4) {
    const std::size_t bytes = element_count({rows, columns}) * element_bytes;
    return std::exchange(layout.bytes, layout.bytes + round_up(bytes, kCacheLine));
  };
  if (!problem.in_place[kKey])
    layout.keys = reserve(shape.keys, problem.padded_features, problem.packed[kKey].bytes());
  if (problem.integer_scores) {
    layout.key_excess = reserve(1, shape.keys);
    layout.key_zeros = reserve(1, problem.padded_features);
  }
  if (problem.integer_weights) {
    layout.values = reserve(shape.value_features + 1, problem.value_stride, problem.packed[kValue].bytes());
    layout.value_excess = reserve(1, shape.value_features);
    layout.weight_panels = reserve(kKeysPerChunk, width, problem.weights.bytes());
    layout.chunk_sums = reserve(shape.value_features + 1, width);
  } else if (!problem.in_place[kValue]) {
    layout.values = reserve(shape.keys, shape.value_features);
  }
  layout.staging = reserve(kBlockQueries, features);
  layout.strided_row = reserve(1, features);
  layout.queries = reserve(problem.padded_features, width);
  layout.scores = reserve(problem.rounds_weights ? shape.keys : kKeysPerTile, width);
  layout.mask = reserve(kKeysPerTile, width);
  if (problem.rounds_weights) layout.largest_by_tile = reserve(divide_up(shape.keys, kKeysPerTile), width);
  layout.result = reserve(shape.value_features + 1, width);
  return layout;
}

}  // namespace

Encoding encoding_of(const std::optional<Quantization>& quantization) {
  if (!quantization) return {};
  return {quantization->type == DType::Int8 ? Type::Int8 : Type::UInt8, quantization->zero_point};
}

Problem::Problem(const StepRequest& request)
    : op(std::dynamic_pointer_cast<const FusedAttention>(request.op)),
      shape(shape_of(request)),
      input_count(request.inputs.size()),
      loops(vector_loops()),
      micro(microkernel_for(request.target, loops)),
      integer_scores(op->has_integer_scores()),
      integer_weights(op->has_integer_weights()),
      rounds_weights(!op->params().weight_roundings.empty()),
      blocks_per_head(divide_up(shape.queries, kBlockQueries)) {
  const AttentionParams& params = op->params();
  for (const std::size_t i : {kQuery, kKey, kValue}) {
    const AttentionOperand& operand = params.operands[i];
    stored[i] = encoding_of(operand.stored);
    if (i == kValue ? integer_weights : integer_scores)
      packed[i] = integer_encoding(micro, *operand.quantization(), i == kQuery);
    const AttentionShape::Strides& strides = shape.operands[i];
    const bool compact =
        strides.column == 1 && strides.row == (i == kValue ? shape.value_features : shape.features);
    in_place[i] = !operand.quantization() && (compact || blocks_per_head <= kMostBlocksInPlace);
  }
  if (integer_weights) weights = integer_encoding(micro, params.weight_roundings.back(), true);
  padded_features = round_up(shape.features, kStepBytes / packed[kKey].bytes());
  padded_keys = round_up(shape.keys, kStepBytes / packed[kValue].bytes());
  // An odd number of cache lines spreads the rows over the cache's sets.
  const std::int64_t per_line = static_cast<std::int64_t>(kCacheLine) / packed[kValue].bytes();
  value_stride = (divide_up(padded_keys, per_line) | 1) * per_line;
  scratch = layout_of(*this);
}

AttentionShape shape_of(const StepRequest& request) {
  const std::vector<Tensor> inputs = constants_or_outlines_of(request.inputs);
  return {dynamic_cast<const FusedAttention&>(*request.op).params(), inputs};
}

}  // namespace blocq::own::attention

#pragma once

#include <array>
#include <cstddef>
#include <memory>

#include "ops/attention/shape.h"
#include "runtime/kernels/attention/loops.h"
#include "runtime/micro/microkernel.h"
#include "runtime/step/step.h"

namespace blocq::own::attention {

/// The most queries that are attended to together: the columns of one block of panels.
inline constexpr std::int64_t kBlockQueries = kBlockColumns;
/// Rounded weights are multiplied this many keys at a time, which stay in the first-level cache.
inline constexpr std::int64_t kKeysPerChunk = 4 * kKeysPerTile;

/// Where a thread's arrays lie in its scratch, in bytes. `width` is that of the widest block.
struct ScratchLayout {
  /// One head's K and V in the encodings of their products, and the Excess of their rows.
  std::size_t keys = 0;
  std::size_t key_excess = 0;
  std::size_t values = 0;
  std::size_t value_excess = 0;
  /// A row of K's zero point.
  std::size_t key_zeros = 0;
  /// Rows on their way to being transposed, or just after.
  std::size_t staging = 0;
  /// One row of an operand or of the result whose features are not adjacent.
  std::size_t strided_row = 0;
  /// [steps or features][width].
  std::size_t queries = 0;
  /// [keys of a tile][width], or of all tiles if the weights are rounded.
  std::size_t scores = 0;
  std::size_t mask = 0;
  /// [tiles][width].
  std::size_t largest_by_tile = 0;
  /// One chunk's rounded weights.
  std::size_t weight_panels = 0;
  /// [value features + 1][width] each.
  std::size_t result = 0;
  std::size_t chunk_sums = 0;
  std::size_t bytes = 0;
};

/// All that the kernel decides from shapes.
struct Problem {
  explicit Problem(const StepRequest& request);

  std::int64_t all_blocks() const { return shape.batches * shape.heads * blocks_per_head; }

  std::shared_ptr<const FusedAttention> op;
  AttentionShape shape;
  std::size_t input_count;
  const Loops& loops;
  /// The microkernel for the integer products.
  Microkernel micro;
  bool integer_scores;
  bool integer_weights;
  /// Rounding the weights needs the softmax's total, so a block then keeps the terms of all keys until it has
  /// that.
  bool rounds_weights;

  /// The encodings of Q, K and V as they are stored, and as their products read them.
  std::array<Encoding, 3> stored;
  std::array<Encoding, 3> packed;
  Encoding weights;
  /// Whether a product reads K or V where it lies.
  std::array<bool, 3> in_place{};
  /// The depths of the two products, padded to whole steps.
  std::int64_t padded_features;
  std::int64_t padded_keys;
  /// For integer weights, V is transposed. This is the distance between its rows, in elements.
  std::int64_t value_stride;

  std::int64_t blocks_per_head;
  ScratchLayout scratch;
};

AttentionShape shape_of(const StepRequest& request);
Encoding encoding_of(const std::optional<Quantization>& quantization);

}  // namespace blocq::own::attention

#pragma once

#include <cstddef>
#include <cstdint>

#include "base/parallel.h"
#include "runtime/kernels/attention/problem.h"

namespace blocq::own::attention {

/// Some queries of one head.
struct Block {
  std::int64_t batch = 0;
  std::int64_t head = 0;
  Range queries;
  /// The number of queries, rounded up to whole panels.
  std::int64_t width = 0;
};

/// A matrix with a row for each key, as a float product reads it. Strides are in elements.
struct KeyRows {
  const float* values = nullptr;
  std::int64_t key_stride = 0;
  std::int64_t feature_stride = 0;
};

/// One thread's access to the node's tensors. It brings them into the encodings that the loops read, in its
/// scratch, and writes results back.
class Operands {
 public:
  Operands(const Problem& problem, const AttentionSequence& sequence, const StepArguments& arguments,
           int part)
      : problem_(problem),
        shape_(problem.shape),
        sequence_(sequence),
        arguments_(arguments),
        scratch_(arguments.scratch_of_part<std::byte>(part)) {}

  template <class T = std::byte>
  T* scratch(std::size_t ScratchLayout::* array) const {
    return reinterpret_cast<T*>(scratch_ + problem_.scratch.*array);
  }

  /// Packs the block's Q, and its head's K and V unless the block before had the same.
  void load(const Block& block);
  /// K or V, if its product is in float.
  KeyRows floats(std::size_t operand, const Block& block) const;
  MaskTile mask(std::size_t step, const Block& block, Range keys) const;
  /// `result` has a row for each feature.
  void store(const Block& block, const float* result) const;

 private:
  /// Writes rows that start at element `first` in the operand's packed encoding.
  void pack_rows(std::size_t operand, std::int64_t first, std::int64_t rows, std::byte* output,
                 std::int64_t output_stride) const;
  void pack_queries(const Block& block) const;
  void pack_keys(std::int64_t first) const;
  void pack_integer_values(std::int64_t first) const;

  const Problem& problem_;
  const AttentionShape& shape_;
  const AttentionSequence& sequence_;
  const StepArguments& arguments_;
  std::byte* scratch_;
  /// Where the K and V in the scratch came from.
  std::int64_t first_key_element_ = -1;
  std::int64_t first_value_element_ = -1;
};

}  // namespace blocq::own::attention

#pragma once

#include <array>

#include "ops/attention/attention.h"

namespace blocq {

/// The sizes of one call of FusedAttention, and where its elements lie.
struct AttentionShape {
  /// In elements, and 0 where a tensor is broadcast. A mask's rows are queries and its columns keys; the
  /// others' are tokens and features.
  struct Strides {
    std::int64_t batch = 0;
    std::int64_t head = 0;
    std::int64_t row = 0;
    std::int64_t column = 0;
    /// The number of neighbouring heads that share one head of this tensor.
    std::int64_t group = 1;

    std::int64_t at(std::int64_t batch_index, std::int64_t head_index, std::int64_t row_index = 0) const {
      return batch_index * batch + head_index / group * head + row_index * row;
    }
  };

  /// Checks that the inputs fit together. It reads no elements but those of a repeat's shapes.
  AttentionShape(const AttentionParams& params, Inputs inputs);

  std::int64_t score_count() const;

  std::int64_t batches = 1;
  std::int64_t heads = 1;
  std::int64_t queries = 0;
  /// Without those past the end of a short mask.
  std::int64_t keys = 0;
  std::int64_t features = 0;
  std::int64_t value_features = 0;
  /// Whether K is empty. `keys` is also 0 if a short mask hides every key.
  bool has_no_keys = false;
  /// False if a repeat does more than repeat heads. No strides can describe that operand.
  bool has_strides = true;
  std::array<Strides, 3> operands;
  /// One for each step.
  std::array<Strides, AttentionParams::kMostSteps> masks;
  Strides output;
  /// The output's shape, in the order of AttentionParams::result_axes.
  Shape result;
};

/// The Unsqueeze, Expand and Reshape of an operand's repeat, applied to `heads_first`.
Tensor repeated(const AttentionParams& params, std::size_t operand, const Tensor& heads_first, Inputs inputs);

}  // namespace blocq

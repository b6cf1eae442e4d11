#pragma once

#include "ir/op.h"

namespace blocq {

/// A transpose that, unlike Transpose, fits any rank.
class AnyRankTranspose : public Op {
 public:
  /// What Transpose's `perm` would be at this rank.
  virtual Ints permutation(std::int64_t rank) const = 0;

  std::vector<Shape> result_shapes(Inputs inputs) const override;
  void run(Inputs inputs, Outputs outputs) const override;
  Traits traits() const override;

 protected:
  using Op::Op;
};

/// Transposes a stack of matrices. It leaves a vector as it is.
class MatrixTranspose final : public AnyRankTranspose {
 public:
  /// `rows_first`: the rows' axis comes before the batch axes, and is moved behind them.
  /// `swap`: rows and columns then change places.
  MatrixTranspose(bool rows_first, bool swap);

  Ints permutation(std::int64_t rank) const override;

 private:
  bool rows_first_;
  bool swap_;
};

/// From [batch, channels, positions...] to [batch, positions..., channels], or back.
class ChannelTranspose final : public AnyRankTranspose {
 public:
  explicit ChannelTranspose(bool to_last);

  Ints permutation(std::int64_t rank) const override;

 private:
  bool to_last_;
};

}  // namespace blocq

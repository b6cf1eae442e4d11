#pragma once

#include "ir/op.h"

namespace blocq {

/// A transpose of a stack of matrices that, unlike Transpose, fits any rank. It leaves a vector as it is.
class MatrixTranspose final : public Op {
 public:
  /// `rows_first`: the rows' axis comes before the batch axes, and is moved behind them.
  /// `swap`: rows and columns then change places.
  MatrixTranspose(bool rows_first, bool swap);

  /// What Transpose's `perm` would be at this rank.
  Ints permutation(std::int64_t rank) const;

  std::vector<Shape> result_shapes(Inputs inputs) const override;
  void run(Inputs inputs, Outputs outputs) const override;
  Traits traits() const override;

 private:
  bool rows_first_;
  bool swap_;
};

}  // namespace blocq

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/dnnl/conv/slices.h"

namespace blocq::onednn {

/// A weight, less its zero point, as a signed sum of terms, and the slices over which their sums are exact.
/// It does not depend on the input's shape.
struct Decomposition {
  std::vector<std::int32_t> signs;
  /// Whether pairs of products could saturate on this CPU, so that the data must be split.
  bool may_saturate = false;
  std::vector<Slice> slices;
  /// [slice][term][column]: the sum of the weights times the term's sign, padded by kColumnSlack. The data's
  /// zero point multiplies these.
  std::vector<std::vector<std::vector<std::int32_t>>> weight_sums;

  bool whole() const { return signs.size() == 1 && slices.size() == 1; }
};

/// Decomposes a conv's or dense's weight. The terms are computed only if a form that needs them is not there
/// yet.
///
/// oneDNN has no weight zero points. Without groups, the epilogue subtracts zero point * sum of the data, and
/// an extra output column of ones gives that sum. With groups, the zero point is a term of its own.
class Terms {
 public:
  /// `multiplied` becomes the problem's data type. The terms of a float layer stay float32.
  Terms(const StepRequest& request, DType multiplied);

  /// With the column of ones.
  const ConvProblem& problem() const { return problem_; }
  bool has_ones_column() const { return has_ones_column_; }
  const std::shared_ptr<const Decomposition>& decomposition();
  /// A term as a logical weight.
  const Tensor& term(std::size_t index);
  /// Names a slice's terms among the weight's forms. Empty if that is the node's weight itself.
  std::string form(std::size_t slice);

 private:
  void make_terms();
  Decomposition decompose();

  const StepRequest& request_;
  ConvProblem problem_;
  bool has_ones_column_ = false;
  std::string key_;
  std::vector<Tensor> terms_;
  std::vector<std::int32_t> signs_;
  std::shared_ptr<const Decomposition> decomposition_;
};

}  // namespace blocq::onednn

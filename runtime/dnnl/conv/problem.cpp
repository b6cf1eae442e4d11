#include "runtime/dnnl/conv/problem.h"

#include <utility>
#include "ops/support/checks.h"

namespace blocq::onednn {

Shape ConvProblem::dims(Shape leading, std::int64_t WindowAxis::* field) const {
  for (std::size_t i = 3 - rank; i < 3; ++i) leading.push_back(volume[i].*field);
  return leading;
}

ConvProblem problem_of(const StepRequest& request) {
  ConvProblem problem{LayerShape::of(request), request.inputs[kData].type};
  const auto* conv = dynamic_cast<const FusedConv*>(request.op.get());
  if (!conv) {
    problem.volume.width.input = problem.volume.width.output = std::exchange(problem.batch, 1);
    return problem;
  }
  problem.rank = request.inputs[kData].shape.size() - 2;
  problem.transposed = conv->params().transposed;
  for (std::size_t i = 0; i < 3; ++i) {
    // oneDNN turns down some kernels for a dilation even where it has no effect.
    if (problem.volume[i].kernel == 1) problem.volume[i].dilation = 1;
  }
  return problem;
}

ConvProblem typical_problem(const Contraction& op, DType data_type, const Shape& weight_shape) {
  ConvProblem problem{{.inputs = weight_shape[1], .outputs = weight_shape[0]}, data_type};
  const auto* conv = dynamic_cast<const FusedConv*>(&op);
  if (!conv) {
    problem.volume.width = {kTypicalRows, kTypicalRows};
    return problem;
  }
  problem.groups = conv->params().groups;
  problem.inputs = checked_multiply(problem.inputs, problem.groups);
  problem.rank = weight_shape.size() - 2;
  problem.transposed = conv->params().transposed;
  for (std::size_t i = 0; i < problem.rank; ++i) {
    const std::int64_t kernel = weight_shape[2 + i];
    problem.volume[3 - problem.rank + i] = {
        .input = kTypicalPixels, .output = kTypicalPixels, .kernel = kernel, .pad_begin = kernel / 2};
  }
  return problem;
}

}  // namespace blocq::onednn

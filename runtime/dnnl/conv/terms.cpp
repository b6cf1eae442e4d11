#include "runtime/dnnl/conv/terms.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "runtime/kernels/epilogue/tile.h"
#include "runtime/step/packed_weight.h"

namespace blocq::onednn {
namespace {

Tensor with_ones_column(const Tensor& weight) {
  Shape shape = weight.shape();
  ++shape[0];
  Tensor result(DType::Int8, shape);
  std::int8_t* end = std::copy_n(weight.data<std::int8_t>(), weight.size(), result.data<std::int8_t>());
  std::fill_n(end, result.size() - weight.size(), 1);
  return result;
}

Tensor spread(const Tensor& zero_point, const Shape& shape) {
  Tensor result(DType::Int8, shape);
  const std::int64_t length = result.size() / shape[0];
  for (std::int64_t column = 0; column < shape[0]; ++column) {
    std::fill_n(result.data<std::int8_t>() + column * length, length,
                zero_point.data<std::int8_t>()[column % zero_point.size()]);
  }
  return result;
}

bool has_large_weight(const Tensor& weight) {
  return std::ranges::any_of(weight.elements<std::int8_t>(),
                             [](int value) { return std::abs(value) > kUnsaturatedWeight; });
}

std::vector<std::int32_t> column_sums(const Tensor& weight, std::int64_t columns, std::int32_t sign) {
  std::vector<std::int32_t> sums(columns + kColumnSlack);
  const std::int64_t length = weight.size() / columns;
  for (std::int64_t column = 0; column < columns; ++column) {
    const std::int8_t* row = weight.data<std::int8_t>() + column * length;
    sums[column] = static_cast<std::int32_t>(std::accumulate(row, row + length, 0U) * sign);
  }
  return sums;
}

}  // namespace

Terms::Terms(const StepRequest& request, DType multiplied)
    : request_(request), problem_(problem_of(request)) {
  problem_.data_type = multiplied;
  has_ones_column_ = problem_.groups == 1 && has_zero_point(request.inputs[kWeightZeroPoint]);
  if (has_ones_column_) ++problem_.outputs;
  key_ = str(" terms ", problem_.groups, ' ', int{has_zero_point(request.inputs[kDataZeroPoint])},
             int{contraction_of(request).common().integer_result}, int{has_fast_int8(request.target)});
  if (problem_.transposed)
    key_ += str(problem_.dims({}, &WindowAxis::stride), problem_.dims({}, &WindowAxis::dilation));
}

const std::shared_ptr<const Decomposition>& Terms::decomposition() {
  if (!decomposition_) {
    decomposition_ = request_.weight->form<Decomposition>(request_.inputs[kWeightZeroPoint].constant,
                                                          "dnnl" + key_, [&] { return decompose(); });
  }
  return decomposition_;
}

const Tensor& Terms::term(std::size_t index) {
  if (terms_.empty()) make_terms();
  return terms_[index];
}

std::string Terms::form(std::size_t slice) {
  return decomposition()->whole() && !has_ones_column_ && !problem_.transposed ? ""
                                                                               : str(key_, " slice ", slice);
}

void Terms::make_terms() {
  const auto add = [&](const Tensor& term, std::int32_t sign) {
    terms_.push_back(term);
    signs_.push_back(sign);
  };
  const Tensor weight = request_.weight->logical();
  add(has_ones_column_ ? with_ones_column(weight) : weight, 1);
  const Operand& zero_point = request_.inputs[kWeightZeroPoint];
  if (!has_ones_column_ && has_zero_point(zero_point)) add(spread(zero_point.constant, weight.shape()), -1);
}

Decomposition Terms::decompose() {
  if (!problem_.quantized()) {
    const bool by_planes = runs_by_planes(problem_, request_.target);
    return {{1}, false, by_planes ? cut_into_planes(phases_of(problem_)) : phases_of(problem_), {}};
  }
  make_terms();
  const bool may_saturate = !has_fast_int8(request_.target) && std::ranges::any_of(terms_, has_large_weight);
  Decomposition result{signs_, may_saturate, phases_of(problem_), {}};
  // oneDNN rounds each sum to float32. That is harmless if the epilogue converts it to float anyway, but not
  // if it is an integer result, or if something is added to it that may cancel its top bits.
  if (terms_.size() > 1 || may_saturate || has_ones_column_ ||
      has_zero_point(request_.inputs[kDataZeroPoint]) || contraction_of(request_).common().integer_result) {
    result.slices = cut_for_exact_sums(problem_, std::move(result.slices), terms_);
  }
  for (const Slice& slice : result.slices) {
    auto& sums = result.weight_sums.emplace_back();
    for (std::size_t i = 0; i < terms_.size(); ++i) {
      const Tensor part =
          slice_weight(terms_[i], problem_, slice, slice.channels.size(), problem_.group_outputs());
      sums.push_back(column_sums(part, problem_.outputs, signs_[i]));
    }
  }
  return result;
}

}  // namespace blocq::onednn

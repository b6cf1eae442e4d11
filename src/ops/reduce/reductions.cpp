// The Reduce* operators.
#include <cmath>

#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/math/binary_kernels.h"
#include "ops/reduce/fold.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/copy.h"
#include "ops/support/integer_list.h"
#include "ops/support/numbers.h"
#include "simd/elementwise.h"

namespace blocq {
namespace {

/// What is done to a fold's result.
enum class Finish : std::uint8_t { Nothing, Average, Root, Log, LogOfExponentials };

Shape reduced_shape(const Shape& input, std::uint64_t axes, bool keeps_axes) {
  Shape shape;
  for (std::int64_t axis = 0; axis < std::ssize(input); ++axis) {
    if (!has_axis(axes, axis)) {
      shape.push_back(input[axis]);
    } else if (keeps_axes) {
      shape.push_back(1);
    }
  }
  return shape;
}

void apply_in_place(Tensor& tensor, simd::Unary vector, double (*exact)(double)) {
  const DType type = tensor.type();
  map_elements(tensor, tensor, {type, type}, [&](const void* /*input*/, void* values, std::int64_t count) {
    if (type == DType::Float32)
      return simd::unary(vector, static_cast<float*>(values), static_cast<float*>(values), count);
    for (double& value : std::span(static_cast<double*>(values), count)) value = exact(value);
  });
}

void combine_into(BinaryFunction function, const Tensor& a, const Tensor& b, Tensor& output) {
  map_pairs(a, b, output, binary_kernel(function, a.type(), a.type()));
}

/// The largest element is taken out first, so that no exponential overflows.
void log_sum_exp(const Tensor& input, std::uint64_t axes, Tensor& output) {
  Tensor largest(input.type(), reduced_shape(input.shape(), axes, true));
  fold_axes(Fold::Max, input, axes, largest);
  map_elements(largest, largest, {DType::Float64, DType::Float64},
               [](const void* from, void* to, std::int64_t count) {
                 const auto* values = static_cast<const double*>(from);
                 for (std::int64_t i = 0; i < count; ++i)
                   static_cast<double*>(to)[i] = std::isfinite(values[i]) ? values[i] : 0;
               });
  Tensor terms(input.type(), input.shape());
  combine_into(BinaryFunction::Sub, input, largest, terms);
  apply_in_place(terms, simd::Unary::Exp, exp);
  fold_axes(Fold::Sum, terms, axes, output);
  apply_in_place(output, simd::Unary::Log, log);
  combine_into(BinaryFunction::Add, output, largest.reshaped(output.shape()), output);
}

class Reduce final : public Op {
 public:
  Reduce(OpReader& reader, Fold fold, Finish finish)
      : fold_(fold),
        finish_(finish),
        axes_(reader, "axes", 1, reader.type() == "ReduceSum" ? 13 : 18),
        keeps_axes_(reader.flag("keepdims", true)),
        empty_means_none_(reader.flag("noop_with_empty_axes", false)) {}

  bool shapes_depend_on(std::size_t input) const override { return input == 1; }
  std::vector<DType> result_types(InputTypes inputs) const override {
    if (fold_ != Fold::Min && fold_ != Fold::Max) require_numeric(inputs[0]);
    axes_.check_type(inputs);
    return {inputs[0]};
  }
  std::vector<Shape> result_shapes(Inputs inputs) const override {
    return {reduced_shape(inputs[0].shape(), axes_of(inputs), keeps_axes_)};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    Tensor& output = outputs[0];
    if (inputs[0].size() == 0)
      return fill(output, cast(make_scalar(of_nothing(output.type())), output.type()).data());
    const bool stays_whole = finish_ == Finish::Nothing || finish_ == Finish::Average;
    const DType type =
        stays_whole || is_floating(output.type()) ? widened_type(output.type()) : DType::Float64;
    if (type == output.type()) return reduce(inputs[0], axes_of(inputs), output);
    Tensor wide(type, output.shape());
    reduce(cast(inputs[0], type), axes_of(inputs), wide);
    cast_into(wide, output);
  }

  ShapeFacts result_facts(const InputFacts& inputs, std::size_t /*output*/) const override {
    return keeps_axes_ ? inputs[0].rank_only()
                       : without_axes(inputs[0], axes_.find_constant(inputs)).rank_only();
  }

 private:
  std::uint64_t axes_of(Inputs inputs) const {
    // For a scalar, ONNX Runtime accepts any axes, and PyTorch accepts 0 and -1.
    if (inputs[0].rank() == 0) return 0;
    const std::uint64_t listed = axis_set(axes_.find(inputs), inputs[0].rank());
    return listed != 0 || empty_means_none_ ? listed : ~std::uint64_t{0};
  }

  /// The result for an empty input. Casting an infinity to an integer type gives that type's bound. The mean
  /// is 0, as in ONNX Runtime.
  double of_nothing(DType type) const {
    if (finish_ == Finish::Log || finish_ == Finish::LogOfExponentials) return -HUGE_VAL;
    if (fold_ == Fold::Min) return HUGE_VAL;
    if (fold_ == Fold::Max) return type == DType::Bool ? 0 : -HUGE_VAL;
    return fold_ == Fold::Product ? 1 : 0;
  }

  void reduce(const Tensor& input, std::uint64_t axes, Tensor& output) const {
    if (finish_ == Finish::LogOfExponentials) return log_sum_exp(input, axes, output);
    fold_axes(fold_, input, axes, output);
    if (finish_ == Finish::Root) apply_in_place(output, simd::Unary::Sqrt, sqrt);
    if (finish_ == Finish::Log) apply_in_place(output, simd::Unary::Log, log);
    if (finish_ == Finish::Average) {
      const std::int64_t count = input.size() / output.size();
      combine_into(BinaryFunction::Div, output, Tensor::view(DType::Int64, {}, &count), output);
    }
  }

  Fold fold_;
  Finish finish_;
  IntegerList axes_;
  bool keeps_axes_;
  bool empty_means_none_;
};

OpDefinition reduction(std::string_view type, Fold fold, Finish finish = Finish::Nothing) {
  return {type, 1, 2, [=](OpReader& reader) { return std::make_unique<Reduce>(reader, fold, finish); }};
}

const OpRegistration kRegistration = {
    reduction("ReduceSum", Fold::Sum),
    reduction("ReduceMean", Fold::Sum, Finish::Average),
    reduction("ReduceProd", Fold::Product),
    reduction("ReduceMin", Fold::Min),
    reduction("ReduceMax", Fold::Max),
    reduction("ReduceL1", Fold::SumOfMagnitudes),
    reduction("ReduceL2", Fold::SumOfSquares, Finish::Root),
    reduction("ReduceSumSquare", Fold::SumOfSquares),
    reduction("ReduceLogSum", Fold::Sum, Finish::Log),
    reduction("ReduceLogSumExp", Fold::Sum, Finish::LogOfExponentials),
};

}  // namespace
}  // namespace blocq

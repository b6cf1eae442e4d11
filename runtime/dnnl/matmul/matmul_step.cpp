#include "runtime/dnnl/matmul/matmul_step.h"

#include <algorithm>
#include <numeric>

#include "base/memory.h"
#include "runtime/dnnl/matmul/products.h"
#include "runtime/dnnl/primitive.h"
#include "runtime/dnnl/sums.h"
#include "runtime/kernels/epilogue/finisher.h"
#include "runtime/kernels/product/matmul_scaling.h"
#include "runtime/step/layer_shape.h"
#include "runtime/step/matmul_problem.h"
#include "runtime/step/scratch_plan.h"

namespace blocq::onednn {
namespace {

constexpr std::int64_t kGrain = 1 << 14;

void add_row(const std::int8_t* __restrict row, std::uint32_t* __restrict sums, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) sums[i] += row[i];
}

class MatMulStep final : public Step {
 public:
  MatMulStep(const StepRequest& request, DType multiplied)
      : problem_(request.inputs[kData].shape, request.inputs[kWeight].shape),
        data_type_(request.inputs[kData].type),
        left_zero_point_(has_zero_point(request.inputs[kDataZeroPoint])),
        right_zero_point_(has_zero_point(request.inputs[kWeightZeroPoint])),
        products_(request, problem_, multiplied,
                  left_zero_point_ || right_zero_point_ || contraction_of(request).common().integer_result,
                  scratch_),
        scaling_(request, problem_.columns, scratch_),
        finisher_(request, problem_.columns),
        writes_output_(data_type_ == DType::Float32 && !request.inputs[kBias].present() &&
                       contraction_of(request).common().epilogue.empty()) {
    if (writes_output_) return;
    sums_ = scratch_.reserve(DType::Int32, {problem_.result_count, problem_.rows, problem_.columns},
                             kColumnSlack);
    if (left_zero_point_)
      offsets_ = scratch_.reserve(DType::Int32, {problem_.right_count, problem_.columns}, kColumnSlack);
  }

  std::string kernel() const override { return products_.name() + (writes_output_ ? "" : "+epilogue"); }
  DType rounds_to() const override { return products_.rounds_to(); }
  bool has_primitives() const { return !products_.primitives().empty(); }
  std::size_t scratch_bytes() const override { return scratch_.size(); }

  std::unique_ptr<StepState> make_state() const override {
    auto state = std::make_unique<Calls>();
    for (const Primitive& primitive : products_.primitives()) state->calls.emplace_back(primitive);
    return state;
  }

  void run(const StepArguments& arguments) const override {
    if (writes_output_) return products_.run(arguments, arguments.outputs[0]);
    products_.run(arguments, arguments.scratch + sums_);
    const SumScaling scaling = scaling_.read(arguments);
    if (left_zero_point_) sum_columns(arguments, scaling.row_factors);
    const std::int64_t grain = finished_rows(problem_.columns);
    parallel_for(problem_.result_count * problem_.rows, grain, [&](std::int64_t begin, std::int64_t end) {
      while (begin < end) {
        const std::int64_t stop = std::min({begin + grain, end, round_up(begin + 1, problem_.rows)});
        finish({begin, stop}, scaling, arguments);
        begin = stop;
      }
    });
  }

 private:
  /// Sums each column of the right operand, less its zero point.
  void sum_columns(const StepArguments& arguments, const std::int32_t* row_factors) const {
    const std::int64_t columns = problem_.columns;
    const auto* right = static_cast<const std::int8_t*>(arguments.inputs[kWeight]);
    parallel_for(problem_.right_count, kGrain / (problem_.depth * columns),
                 [&](std::int64_t begin, std::int64_t end) {
                   for (std::int64_t matrix = begin; matrix < end; ++matrix) {
                     std::uint32_t* sums = scratch_at<std::uint32_t>(arguments, offsets_) + matrix * columns;
                     for (std::int64_t i = 0; i < columns; ++i)
                       sums[i] = static_cast<std::uint32_t>(row_factors[i] * problem_.depth);
                     for (std::int64_t k = 0; k < problem_.depth; ++k)
                       add_row(right + (matrix * problem_.depth + k) * columns, sums, columns);
                   }
                 });
  }

  std::int32_t sum_row(const void* left, std::int64_t row) const {
    const auto sum = [&](const auto* values) {
      return static_cast<std::int32_t>(
          std::accumulate(values + row * problem_.depth, values + (row + 1) * problem_.depth, 0U));
    };
    return data_type_ == DType::Int8 ? sum(static_cast<const std::int8_t*>(left))
                                     : sum(static_cast<const std::uint8_t*>(left));
  }

  /// The rows lie within one matrix of the result.
  void finish(Range rows, SumScaling scaling, const StepArguments& arguments) const {
    if (data_type_ == DType::Float32) {
      return finisher_.finish(arguments, arguments.inputs[kBias] ? scaling.bias : nullptr,
                              scratch_at<float>(arguments, sums_) + rows.begin * problem_.columns, rows);
    }
    const auto [a, b] = problem_.operands_of(rows.begin / problem_.rows);
    if (left_zero_point_)
      scaling.offsets = scratch_at<std::int32_t>(arguments, offsets_) + b * problem_.columns;
    std::array<std::int32_t, kMostFinishedRows> row_sums{};
    for (std::int64_t i = 0; right_zero_point_ && i < rows.size(); ++i) {
      row_sums[i] = sum_row(arguments.inputs[kData], a * problem_.rows + rows.begin % problem_.rows + i);
    }
    const std::int64_t columns = problem_.columns;
    finisher_.finish(arguments, scaling,
                     {scratch_at<std::int32_t>(arguments, sums_) + rows.begin * columns, columns, rows.begin,
                      rows.size(), 0, columns, right_zero_point_ ? row_sums.data() : nullptr});
  }

  MatMulProblem problem_;
  DType data_type_;
  bool left_zero_point_;
  bool right_zero_point_;
  ScratchPlan scratch_;
  Products products_;
  MatMulScaling scaling_;
  Finisher finisher_;
  bool writes_output_;
  std::size_t sums_ = 0;
  std::size_t offsets_ = 0;
};

}  // namespace

std::unique_ptr<Step> make_matmul_step(const StepRequest& request, DType multiplied) {
  auto step = std::make_unique<MatMulStep>(request, multiplied);
  // The BLAS functions take no bfloat16.
  if (multiplied == DType::BFloat16 && !step->has_primitives()) return nullptr;
  return step;
}

}  // namespace blocq::onednn

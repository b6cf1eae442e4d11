#include "runtime/dnnl/matmul/matmul_step.h"

#include <algorithm>
#include <numeric>

#include "base/dtype.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtime/dnnl/matmul/blas_product.h"
#include "runtime/dnnl/matmul/padded_depth.h"
#include "runtime/dnnl/primitive.h"
#include "runtime/dnnl/rounded_operand.h"
#include "runtime/dnnl/sums.h"
#include "runtime/kernels/epilogue/finisher.h"
#include "runtime/kernels/product/matmul_scaling.h"
#include "runtime/step/layer_shape.h"
#include "runtime/step/matmul_problem.h"
#include "runtime/step/scratch_plan.h"

namespace blocq::onednn {
namespace {

constexpr std::int64_t kGrain = 1 << 14;

void split_range(const std::int8_t* __restrict weights, std::int8_t* __restrict low,
                 std::int8_t* __restrict high, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    low[i] = std::clamp<std::int8_t>(weights[i], -kUnsaturatedWeight, kUnsaturatedWeight);
    high[i] = static_cast<std::int8_t>(weights[i] - low[i]);
  }
}

void add_row(const std::int8_t* __restrict row, std::uint32_t* __restrict sums, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) sums[i] += row[i];
}

/// Multiplies all matrices into raw sums, a slice of the depth at a time.
class Products {
 public:
  /// `adds_up` is whether the sums must be exact integers, not only their nearest floats.
  Products(const StepRequest& request, const MatMulProblem& problem, DType multiplied, bool adds_up,
           ScratchPlan& scratch)
      : left_(request, kData, multiplied, scratch),
        right_(request, kWeight, multiplied, scratch),
        padding_(request, problem, multiplied, scratch),
        problem_(padding_.problem()),
        data_type_(multiplied),
        split_(is_8bit(data_type_) && !has_fast_int8(request.target)),
        batch_(problem.run),
        slice_(problem_.depth) {
    if (split_ || adds_up) slice_ = std::min(slice_, kExactWeightSum / (split_ ? kUnsaturatedWeight : 128));
    const std::int64_t rest = problem_.depth % slice_;
    const auto has_kernels = [&] {
      return !is_reference(describe(slice_)) && (rest == 0 || !is_reference(describe(rest)));
    };
    if (!has_kernels()) batch_ = 1;
    // If oneDNN has only its reference loop, its BLAS functions multiply instead. They are faster only on
    // x86.
    if (request.target.isa != Isa::Native && !has_kernels()) {
      batch_ = problem.run;
    } else {
      make_primitives(rest, scratch);
    }
    if (split_) parts_ = scratch.reserve(DType::Int8, {2, right_size()});
    if (split_ || slice_ < problem_.depth)
      partial_ = scratch.reserve(DType::Int32, {batch_, problem.rows, problem.columns});
  }

  const std::vector<Primitive>& primitives() const { return primitives_; }
  DType rounds_to() const { return left_.rounds_to(); }
  std::string name() const {
    return str(primitives_.empty() ? "gemm:jit" : primitives_[0].name(), padding_.pads() ? "+padded" : "",
               split_ ? "+split" : "", slice_ < problem_.depth ? "+slices" : "");
  }

  void run(const StepArguments& arguments, void* sums) const {
    const std::byte* left = padding_.left(left_.read(arguments), arguments);
    const std::byte* right = padding_.right(right_.read(arguments), arguments);
    if (split_) {
      const auto* weights = reinterpret_cast<const std::int8_t*>(right);
      auto* low = scratch_at<std::int8_t>(arguments, parts_);
      parallel_for(right_size(), kGrain, [&](std::int64_t begin, std::int64_t end) {
        split_range(weights + begin, low + begin, low + right_size() + begin, end - begin);
      });
      right = arguments.scratch + parts_;
    }
    const std::size_t size = element_size(data_type_);
    for (std::int64_t index = 0; index < problem_.result_count; index += batch_) {
      const auto [a, b] = problem_.operands_of(index);
      run_batch(left + a * problem_.rows * problem_.depth * size,
                right + b * problem_.depth * problem_.columns * size,
                static_cast<std::int32_t*>(sums) + index * problem_.rows * problem_.columns, arguments);
    }
  }

 private:
  std::int64_t right_size() const { return problem_.right_count * problem_.depth * problem_.columns; }

  void make_primitives(std::int64_t rest, ScratchPlan& scratch) {
    for (const std::int64_t depth : {slice_, rest}) {
      if (depth == 0) continue;
      const dnnl::primitive_desc description = describe(depth);
      if (!description) fail("oneDNN has no kernel for a matrix product of this size");
      primitives_.emplace_back(description);
    }
    scratchpad_ =
        scratch.reserve_bytes(std::max(primitives_[0].scratch_bytes(), primitives_.back().scratch_bytes()));
  }

  void multiply(const std::byte* left, const std::byte* right, std::int64_t depth, std::int32_t* sums,
                const StepArguments& arguments) const {
    if (primitives_.empty())
      return multiply_with_blas(problem_, data_type_, batch_, depth, left, right, sums);
    call_of(arguments, depth == slice_ ? 0 : 1).run(left, right, sums, arguments.scratch + scratchpad_);
  }

  dnnl::primitive_desc describe(std::int64_t depth) const {
    const bool real = is_floating(data_type_);
    const std::int64_t m = problem_.rows;
    const std::int64_t k = problem_.depth;
    const std::int64_t n = problem_.columns;
    return dnnl::matmul::primitive_desc(
        engine(), {{batch_, m, depth}, data_type(data_type_), Shape{m * k, k, 1}},
        {{batch_, depth, n}, data_type(real ? data_type_ : DType::Int8), Shape{k * n, n, 1}},
        {{batch_, m, n}, data_type(real ? DType::Float32 : DType::Int32), Shape{m * n, n, 1}},
        base_attributes(), /*allow_empty=*/true);
  }

  /// Only 8-bit operands are ever split or sliced, so offsets into them are in bytes.
  void run_batch(const std::byte* left, const std::byte* right, std::int32_t* sums,
                 const StepArguments& arguments) const {
    auto* partial = scratch_at<std::int32_t>(arguments, partial_);
    for (std::int64_t start = 0; start < problem_.depth; start += slice_) {
      for (std::int64_t part = 0; part < (split_ ? 2 : 1); ++part) {
        const bool first = start == 0 && part == 0;
        multiply(left + start, right + part * right_size() + start * problem_.columns,
                 std::min(slice_, problem_.depth - start), first ? sums : partial, arguments);
        if (first) continue;
        parallel_for(batch_ * problem_.rows * problem_.columns, kGrain,
                     [&](std::int64_t begin, std::int64_t end) {
                       add_integers(partial + begin, sums + begin, end - begin);
                     });
      }
    }
  }

  RoundedOperand left_;
  RoundedOperand right_;
  PaddedDepth padding_;
  MatMulProblem problem_;
  DType data_type_;
  bool split_;
  /// Matrices in one call of a primitive.
  std::int64_t batch_;
  std::int64_t slice_;
  /// For a whole slice, and for a shorter last one. None if BLAS functions multiply instead.
  std::vector<Primitive> primitives_;
  std::size_t scratchpad_ = 0;
  std::size_t parts_ = 0;
  std::size_t partial_ = 0;
};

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

#include "runtime/dnnl/matmul/products.h"

#include <algorithm>

#include "base/dtype.h"
#include "base/text.h"
#include "ops/fused/contraction.h"
#include "runtime/dnnl/matmul/blas_product.h"
#include "runtime/dnnl/sums.h"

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

}  // namespace

Products::Products(const StepRequest& request, const MatMulProblem& problem, DType multiplied, bool adds_up,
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

std::string Products::name() const {
  return str(primitives_.empty() ? "gemm:jit" : primitives_[0].name(), padding_.pads() ? "+padded" : "",
             split_ ? "+split" : "", slice_ < problem_.depth ? "+slices" : "");
}

void Products::run(const StepArguments& arguments, void* sums) const {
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

void Products::make_primitives(std::int64_t rest, ScratchPlan& scratch) {
  for (const std::int64_t depth : {slice_, rest}) {
    if (depth == 0) continue;
    const dnnl::primitive_desc description = describe(depth);
    if (!description) fail("oneDNN has no kernel for a matrix product of this size");
    primitives_.emplace_back(description);
  }
  scratchpad_ =
      scratch.reserve_bytes(std::max(primitives_[0].scratch_bytes(), primitives_.back().scratch_bytes()));
}

void Products::multiply(const std::byte* left, const std::byte* right, std::int64_t depth, std::int32_t* sums,
                        const StepArguments& arguments) const {
  if (primitives_.empty()) return multiply_with_blas(problem_, data_type_, batch_, depth, left, right, sums);
  call_of(arguments, depth == slice_ ? 0 : 1).run(left, right, sums, arguments.scratch + scratchpad_);
}

dnnl::primitive_desc Products::describe(std::int64_t depth) const {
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

void Products::run_batch(const std::byte* left, const std::byte* right, std::int32_t* sums,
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

}  // namespace blocq::onednn

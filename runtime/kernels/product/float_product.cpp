#include "runtime/kernels/product/float_product.h"

#include <algorithm>

#include "base/memory.h"
#include "runtime/kernels/epilogue/finisher.h"
#include "runtime/step/layer_shape.h"
#include "runtime/step/matmul_problem.h"
#include "simd/gemm.h"

namespace blocq::own {
namespace {

/// A block of sums stays in the second-level cache until it is finished.
constexpr std::int64_t kSumsPerBlock = 1 << 15;
/// Each product repacks the right operand, which pays only from this many rows.
constexpr std::int64_t kMinRowsPerBlock = 96;
constexpr std::int64_t kMacsPerThread = 1 << 17;

class FloatProductStep final : public Step {
 public:
  explicit FloatProductStep(const StepRequest& request)
      : problem_(request.inputs[kData].shape, request.inputs[kWeight].shape),
        finisher_(request, problem_.columns),
        writes_output_(!request.inputs[kBias].present() && contraction_of(request).common().epilogue.empty()),
        block_(std::min(
            writes_output_ ? problem_.rows : std::max(kSumsPerBlock / problem_.columns, kMinRowsPerBlock),
            problem_.rows)),
        parts_(static_cast<int>(std::clamp<std::int64_t>(
            all_rows() / divide_up(kMacsPerThread, problem_.depth * problem_.columns), 1, request.threads))) {
  }

  std::string kernel() const override { return std::string(kFloatProduct); }
  std::size_t thread_scratch_bytes() const override {
    return writes_output_ ? 0 : (block_ * problem_.columns + kColumnSlack) * sizeof(float);
  }

  void run(const StepArguments& arguments) const override {
    parallel_parts(parts_, [&](int part) {
      for (Range rows = share_of(all_rows(), part, parts_); rows.size() > 0;) {
        const std::int64_t end =
            std::min({rows.begin + block_, round_up(rows.begin + 1, problem_.rows), rows.end});
        multiply(arguments, {rows.begin, end}, part);
        rows.begin = end;
      }
    });
  }

 private:
  std::int64_t all_rows() const { return problem_.result_count * problem_.rows; }

  /// The rows lie within one matrix of the result.
  void multiply(const StepArguments& arguments, Range rows, int part) const {
    const auto input = [&](ContractionInput index) {
      return static_cast<const float*>(arguments.inputs[index]);
    };
    const auto [left, right] = problem_.operands_of(rows.begin / problem_.rows);
    float* sums = writes_output_ ? static_cast<float*>(arguments.outputs[0]) + rows.begin * problem_.columns
                                 : arguments.scratch_of_part<float>(part);
    simd::gemm({.m = rows.size(),
                .n = problem_.columns,
                .k = problem_.depth,
                .a = input(kData) + (left * problem_.rows + rows.begin % problem_.rows) * problem_.depth,
                .a_stride = problem_.depth,
                .b = input(kWeight) + right * problem_.depth * problem_.columns,
                .b_stride = problem_.columns,
                .c = sums,
                .c_stride = problem_.columns});
    if (!writes_output_) finisher_.finish(arguments, input(kBias), sums, rows);
  }

  MatMulProblem problem_;
  Finisher finisher_;
  bool writes_output_;
  /// The rows that are multiplied at a time.
  std::int64_t block_;
  int parts_;
};

class FloatProductCandidate final : public Candidate {
 public:
  std::string name() const override { return std::string(kFloatProduct); }
  std::optional<double> cycles(const StepRequest& request, double /*to_beat*/) const override {
    const bool takes = dynamic_cast<const FusedMatMul*>(request.op.get()) != nullptr &&
                       request.inputs[kData].type == DType::Float32;
    return takes ? std::optional(0.0) : std::nullopt;
  }
  std::unique_ptr<Step> make_step(const StepRequest& request) const override {
    return std::make_unique<FloatProductStep>(request);
  }
};

}  // namespace

std::unique_ptr<Candidate> float_product_candidate() { return std::make_unique<FloatProductCandidate>(); }

}  // namespace blocq::own

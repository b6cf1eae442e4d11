#include "runtime/kernels/product/byte_product.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "ops/fused/depth.h"
#include "runtime/kernels/epilogue/finisher.h"
#include "runtime/kernels/layer/microkernel_candidate.h"
#include "runtime/kernels/product/matmul_scaling.h"
#include "runtime/kernels/product/panel_product.h"
#include "runtime/step/matmul_problem.h"

namespace blocq::own {
namespace {

constexpr std::string_view kMethod = "product";
/// The sums of this many rows go to the epilogue together, while they are in the first-level cache.
constexpr std::int64_t kChunkRows = 30;
/// A band of the left operand stays in the second-level cache while the blocks of the right one pass.
constexpr std::int64_t kBandBytes = 256 << 10;
constexpr std::int64_t kMacsPerThread = 1 << 18;

/// Writes up to a block of columns step by step, as T, and adds each column's elements to its sum.
template <class T>
void pack_block(const std::int8_t* first, std::int64_t stride, std::int64_t depth, std::int64_t columns,
                std::byte* block, std::int32_t* __restrict sums) {
  constexpr std::int64_t kPerStep = kStepBytes / sizeof(T);
  auto* __restrict output = reinterpret_cast<T*>(block);
  std::array<std::array<std::int8_t, kBlockColumns>, kPerStep> rows{};
  for (std::int64_t k = 0; k < depth; k += kPerStep, output += kPerStep * kBlockColumns) {
    for (std::int64_t i = 0; i < kPerStep; ++i) {
      if (k + i < depth) {
        std::memcpy(rows[i].data(), first + (k + i) * stride, columns);
      } else {
        rows[i].fill(0);
      }
    }
    for (std::int64_t column = 0; column < kBlockColumns; ++column) {
      for (std::int64_t i = 0; i < kPerStep; ++i) {
        output[column * kPerStep + i] = T{rows[i][column]};
        sums[column] += rows[i][column];
      }
    }
  }
}

class ByteProductStep final : public Step {
 public:
  ByteProductStep(const StepRequest& request, const Microkernel& micro)
      : micro_(micro),
        problem_(request.inputs[kData].shape, request.inputs[kWeight].shape),
        arithmetic_(arithmetic_for_any_operands(micro)),
        steps_(divide_up(problem_.depth, elements_per_step(arithmetic_))),
        bands_(divide_up(problem_.rows, std::max(kBandBytes / row_bytes(), 4 * kChunkRows))),
        blocks_(divide_up(problem_.columns, kBlockColumns)),
        needs_row_sums_(has_zero_point(request.inputs[kWeightZeroPoint])),
        scaling_(request, problem_.columns, scratch_),
        finisher_(request, problem_.columns) {
    const std::int64_t macs = problem_.rows * problem_.depth * problem_.columns;
    parts_ = static_cast<int>(
        std::clamp<std::int64_t>(problem_.result_count * macs / kMacsPerThread, 1, request.threads));
    bands_ =
        std::clamp(divide_up<std::int64_t>(parts_, problem_.result_count * blocks_), bands_, problem_.rows);
    const std::int64_t band_rows = divide_up(problem_.rows, bands_);
    band_ = thread_scratch_.reserve_bytes(band_rows * row_bytes());
    row_sums_ = thread_scratch_.reserve(DType::Int32, {band_rows});
    block_ = thread_scratch_.reserve_bytes(kBlockColumns * row_bytes());
    column_sums_ = thread_scratch_.reserve(DType::Int32, {blocks_, kBlockColumns}, kColumnSlack);
  }

  std::string kernel() const override { return kernel_name(kMethod, micro_); }
  std::size_t scratch_bytes() const override { return scratch_.size(); }
  std::size_t thread_scratch_bytes() const override { return thread_scratch_.size(); }
  bool set_output_stride(std::int64_t elements) override { return finisher_.set_output_stride(elements); }

  void run(const StepArguments& arguments) const override {
    const SumScaling scaling = scaling_.read(arguments);
    parallel_parts(parts_, [&](int part) {
      auto* scratch = arguments.scratch_of_part<std::byte>(part);
      const Range tasks = share_of(problem_.result_count * bands_ * blocks_, part, parts_);
      for (std::int64_t task = tasks.begin; task < tasks.end; ++task) {
        const Band band{task / blocks_ / bands_, share_of(problem_.rows, task / blocks_ % bands_, bands_)};
        if (task == tasks.begin || task % blocks_ == 0) stage(arguments, band, scratch);
        multiply(arguments, scaling, band, task % blocks_ * kBlockColumns, scratch);
      }
    });
  }

 private:
  /// Some rows of one matrix of the result.
  struct Band {
    std::int64_t matrix;
    Range rows;
  };

  std::int64_t row_bytes() const { return steps_ * kStepBytes; }

  /// Copies the band's rows of the left operand. The padding to whole steps is left unset, since the right
  /// operand has zeros there.
  void stage(const StepArguments& arguments, const Band& band, std::byte* scratch) const {
    const std::int64_t depth = problem_.depth;
    const auto* left = static_cast<const std::uint8_t*>(arguments.inputs[kData]) +
                       (problem_.operands_of(band.matrix).first * problem_.rows + band.rows.begin) * depth;
    for (std::int64_t row = 0; row < band.rows.size(); ++row) {
      std::byte* staged = scratch + band_ + row * row_bytes();
      if (arithmetic_ == Arithmetic::Widened) {
        micro_.widen(left + row * depth, depth, 0, reinterpret_cast<std::int16_t*>(staged));
      } else {
        std::memcpy(staged, left + row * depth, depth);
      }
    }
    if (needs_row_sums_) {
      sum_rows(micro_, {reinterpret_cast<const std::byte*>(left), depth, band.rows.size()}, depth, 0,
               reinterpret_cast<std::int32_t*>(scratch + row_sums_));
    }
  }

  void multiply(const StepArguments& arguments, SumScaling scaling, const Band& band, std::int64_t column,
                std::byte* scratch) const {
    const std::int64_t columns = std::min(kBlockColumns, problem_.columns - column);
    const auto* right = static_cast<const std::int8_t*>(arguments.inputs[kWeight]) +
                        problem_.operands_of(band.matrix).second * problem_.depth * problem_.columns;
    auto* column_sums = reinterpret_cast<std::int32_t*>(scratch + column_sums_);
    for (std::int64_t i = column; i < column + kBlockColumns; ++i)
      column_sums[i] =
          i < problem_.columns ? scaling.row_factors[i] * static_cast<std::int32_t>(problem_.depth) : 0;
    (arithmetic_ == Arithmetic::Widened ? pack_block<std::int16_t>
                                        : pack_block<std::int8_t>)(right + column, problem_.columns,
                                                                   problem_.depth, columns, scratch + block_,
                                                                   column_sums + column);
    scaling.offsets = column_sums;

    alignas(kCacheLine) std::array<std::int32_t, kChunkRows * kBlockColumns + kColumnSlack> sums;
    const auto* row_sums = reinterpret_cast<const std::int32_t*>(scratch + row_sums_);
    for (std::int64_t row = 0; row < band.rows.size(); row += kChunkRows) {
      const std::int64_t rows = std::min(kChunkRows, band.rows.size() - row);
      multiply_panels(micro_, {.rows = scratch + band_ + row * row_bytes(),
                               .row_stride = row_bytes(),
                               .row_count = rows,
                               .steps = steps_,
                               .panels = scratch + block_,
                               .panel_count = divide_up(columns, kPanelColumns),
                               .panel_stride = kPanelStepBytes,
                               .step_stride = kBlockColumns * kStepBytes,
                               .sums = sums.data(),
                               .sums_stride = kBlockColumns});
      finisher_.finish(arguments, scaling,
                       {sums.data(), kBlockColumns, band.matrix * problem_.rows + band.rows.begin + row, rows,
                        column, columns, needs_row_sums_ ? row_sums + row : nullptr});
    }
  }

  const Microkernel& micro_;
  MatMulProblem problem_;
  Arithmetic arithmetic_;
  std::int64_t steps_;
  std::int64_t bands_;
  std::int64_t blocks_;
  bool needs_row_sums_;
  int parts_ = 1;
  ScratchPlan scratch_;
  MatMulScaling scaling_;
  Finisher finisher_;
  ScratchPlan thread_scratch_;
  std::size_t band_ = 0;
  std::size_t row_sums_ = 0;
  std::size_t block_ = 0;
  std::size_t column_sums_ = 0;
};

class ByteProductCandidate final : public MicrokernelCandidate {
 public:
  explicit ByteProductCandidate(const Microkernel& micro) : MicrokernelCandidate(micro, kMethod) {}

  std::optional<double> cycles(const StepRequest& request, double /*to_beat*/) const override {
    const bool takes = dynamic_cast<const FusedMatMul*>(request.op.get()) != nullptr &&
                       multiplies_legal_bytes(request) &&
                       request.inputs[kData].shape.back() <= kAlwaysSafeDepth;
    return takes ? std::optional(0.0) : std::nullopt;
  }
  std::unique_ptr<Step> make_step(const StepRequest& request) const override {
    return std::make_unique<ByteProductStep>(request, micro_);
  }
};

}  // namespace

std::unique_ptr<Candidate> byte_product_candidate(const Microkernel& micro) {
  return std::make_unique<ByteProductCandidate>(micro);
}

}  // namespace blocq::own

#include <algorithm>
#include <cstring>
#include <ranges>

#include "base/dtype.h"
#include "base/text.h"
#include "runtime/dnnl/conv/accumulate.h"
#include "runtime/dnnl/conv/convolution.h"
#include "runtime/dnnl/conv/staging.h"
#include "runtime/dnnl/conv/steps.h"
#include "runtime/dnnl/conv/terms.h"
#include "runtime/dnnl/conv/weight_binder.h"
#include "runtime/dnnl/rounded_operand.h"
#include "runtime/kernels/epilogue/finisher.h"
#include "runtime/step/scratch_plan.h"

namespace blocq::onednn {
namespace {

/// How a piece is put to oneDNN.
struct Choice {
  ConvProblem kernel;
  /// `kernel` after without_needless_depth(), which moves no data.
  Convolution convolution;
  dnnl::primitive_desc description;
  bool staged = false;
};

/// A float volume whose window is one plane deep, with neither stride nor padding there, is a batch of
/// planes.
ConvProblem without_needless_depth(ConvProblem problem) {
  const WindowAxis& depth = problem.volume[0];
  const bool planewise =
      depth.kernel == 1 && depth.stride == 1 && depth.pad_begin == 0 && depth.input == depth.output;
  if (problem.quantized() || problem.rank != 3 || !planewise) return problem;
  problem.batch *= depth.output;
  problem.volume[0] = {};
  problem.rank = 2;
  return problem;
}

/// Takes the cheapest input that has a direct kernel: the data as it is, a padded copy, or a copy with more
/// channels in each group.
std::optional<Choice> choose_primitive(const ConvProblem& whole, const Piece& piece, bool has_zero_point) {
  const ConvProblem& problem = piece.problem;
  const bool in_place =
      problem.group_inputs() == whole.group_inputs() && runs_in_place(problem, has_zero_point);
  std::optional<Choice> fallback;
  for (const std::int64_t multiple : {0, 1, 4, 8, 16}) {
    if (multiple == 0 && !in_place) continue;
    const ConvProblem kernel = multiple == 0 ? problem : staged_problem(problem, multiple);
    Choice choice{kernel, {without_needless_depth(kernel), problem.sum_type()}, {}, multiple != 0};
    choice.description = choice.convolution.describe();
    if (is_direct(choice.description)) return choice;
    if (!choice.description) continue;
    if (!fallback || (is_reference(fallback->description) && !is_reference(choice.description)))
      fallback = choice;
  }
  return fallback;
}

bool has_direct_kernels(Terms& terms) {
  return std::ranges::all_of(terms.decomposition()->slices, [&](const Slice& slice) {
    const Piece piece = piece_of(terms.problem(), slice);
    if (piece.problem.rows() == 0) return true;
    const std::optional<Choice> choice = choose_primitive(terms.problem(), piece, /*has_zero_point=*/false);
    return choice && is_direct(choice->description);
  });
}

/// One primitive, which runs once for each term of the weight.
struct Pass {
  std::size_t slice;
  Piece piece;
  ConvProblem kernel;
  bool staged;
  /// Whether it also runs once for each half of the data.
  bool split;
  Primitive primitive;
  std::vector<Tensor> weights;
};

class SummedStep final : public Step {
 public:
  SummedStep(const StepRequest& request, Terms& terms)
      : problem_(terms.problem()),
        decomposition_(terms.decomposition()),
        columns_(problem_.outputs - (terms.has_ones_column() ? 1 : 0)),
        scales_(request, columns_),
        finisher_(request, columns_),
        data_(request, kData, problem_.data_type, scratch_) {
    for (std::size_t slice = 0; slice < decomposition_->slices.size(); ++slice)
      add_pass(request, terms, slice);
    first_writes_sums_ = !passes_.empty() && passes_[0].kernel.rows() == problem_.rows() &&
                         passes_[0].kernel.outputs == problem_.outputs;
    if (terms.has_ones_column()) {
      const Tensor& zero_point = request.inputs[kWeightZeroPoint].constant;
      row_factors_.resize(columns_ + kColumnSlack);
      for (std::int64_t i = 0; i < columns_; ++i)
        row_factors_[i] = -zero_point.data<std::int8_t>()[i % zero_point.size()];
    }
    if (is_per_channel(request.inputs[kDataZeroPoint]))
      take_zero_points(request.inputs[kDataZeroPoint].constant);
    plan_scratch();
  }

  std::string kernel() const override {
    return str(passes_.empty() ? "bias" : passes_[0].primitive.name(),
               std::ranges::any_of(passes_, &Pass::split) ? "+split" : "",
               problem_.transposed                 ? "+phases"
               : decomposition_->slices.size() > 1 ? "+slices"
                                                   : "",
               "+epilogue");
  }
  std::string kernel_layout() const override { return layout_; }
  DType rounds_to() const override { return data_.rounds_to(); }
  std::size_t scratch_bytes() const override { return scratch_.size(); }
  bool set_output_stride(std::int64_t elements) override { return finisher_.set_output_stride(elements); }

  std::unique_ptr<StepState> make_state() const override {
    auto state = std::make_unique<Calls>();
    for (const Pass& pass : passes_) state->calls.emplace_back(pass.primitive);
    return state;
  }

  void run(const StepArguments& arguments) const override {
    const std::int32_t zero_point =
        zero_points_.defined() ? 1 : zero_point_at(arguments.inputs[kDataZeroPoint], problem_.data_type);
    if (!first_writes_sums_)
      std::memset(arguments.scratch + sums_, 0, problem_.rows() * problem_.outputs * 4);
    const void* data = data_.read(arguments);
    for (std::size_t i = 0; i < passes_.size(); ++i) run_pass(i, data, zero_point, arguments);
    const std::int64_t grain = finished_rows(columns_);
    parallel_for(problem_.rows(), grain, [&](std::int64_t begin, std::int64_t end) {
      for (; begin < end; begin += grain)
        finish({begin, std::min(begin + grain, end)}, zero_point, arguments);
    });
  }

 private:
  void add_pass(const StepRequest& request, Terms& terms, std::size_t index) {
    const Slice& slice = decomposition_->slices[index];
    const Piece piece = piece_of(problem_, slice);
    if (piece.problem.rows() == 0) return;
    const std::optional<Choice> found =
        choose_primitive(problem_, piece, has_zero_point(request.inputs[kDataZeroPoint]));
    if (!found) fail("oneDNN has no kernel for a convolution of this size");
    const Choice& choice = *found;
    const ConvProblem& kernel = choice.kernel;
    const bool padded =
        kernel.group_inputs() != slice.channels.size() || kernel.group_outputs() != problem_.group_outputs();
    const WeightBinder binder(request, choice.convolution, choice.description,
                              terms.form(index) + (padded ? " padded" : ""));
    std::vector<Tensor> weights;
    for (std::size_t term = 0; term < decomposition_->signs.size(); ++term) {
      weights.push_back(binder.weight(term, [&] {
        return slice_weight(terms.term(term), problem_, slice, kernel.group_inputs(), kernel.group_outputs());
      }));
    }
    if (passes_.empty()) layout_ = binder.layout_text();
    // The depthwise kernels widen both operands before they multiply.
    const bool split =
        decomposition_->may_saturate && !(kernel.is_depthwise() && is_direct(choice.description));
    passes_.push_back(
        {index, piece, kernel, choice.staged, split, Primitive(binder.description()), std::move(weights)});
  }

  /// Data zero points that differ by group are multiplied into the weights' sums here. run() then goes on as
  /// if the zero point were 1.
  void take_zero_points(const Tensor& zero_points) {
    zero_points_ = zero_points;
    auto weighted = std::make_shared<Decomposition>(*decomposition_);
    for (std::vector<std::int32_t>& sums : weighted->weight_sums | std::views::join) {
      for (std::int64_t i = 0; i < columns_; ++i)
        sums[i] = static_cast<std::int32_t>(sums[i] * integer_at(zero_points, i / problem_.group_outputs()));
    }
    decomposition_ = std::move(weighted);
  }

  void plan_scratch() {
    std::int64_t staged = 0;
    std::int64_t split = 0;
    std::int64_t partial = 0;
    std::size_t scratchpad = 0;
    for (const Pass& pass : passes_) {
      const ConvProblem& kernel = pass.kernel;
      if (pass.staged) staged = std::max(staged, element_count(kernel.data_dims()));
      if (pass.split) split = std::max(split, element_count(kernel.data_dims()));
      if (pass.split || !writes_sums(pass, pass.weights.size() - 1))
        partial = std::max(partial, element_count({kernel.rows(), kernel.outputs}));
      scratchpad = std::max(scratchpad, pass.primitive.scratch_bytes());
    }
    sums_ = scratch_.reserve(problem_.sum_type(), {problem_.rows(), problem_.outputs}, kColumnSlack);
    staged_ = scratch_.reserve(problem_.data_type, {staged});
    halves_ = scratch_.reserve(DType::UInt8, {2, split});
    partial_ = scratch_.reserve(problem_.sum_type(), {partial});
    scratchpad_ = scratch_.reserve_bytes(scratchpad);
  }

  /// Whether the primitive writes straight into the sums, as the first does if it has their shape. finish()
  /// then corrects that part for the data's zero point.
  bool writes_sums(const Pass& pass, std::size_t term) const {
    return first_writes_sums_ && &pass == passes_.data() && term == 0;
  }

  const std::int32_t* weight_sums(const Pass& pass, std::size_t term) const {
    return problem_.quantized() ? decomposition_->weight_sums[pass.slice][term].data() : nullptr;
  }

  void run_pass(std::size_t index, const void* data, std::int32_t zero_point,
                const StepArguments& arguments) const {
    const Pass& pass = passes_[index];
    if (pass.staged) {
      const auto common = static_cast<std::uint8_t>(zero_point);
      stage_input(problem_, pass.piece, pass.kernel, data,
                  zero_points_.defined() ? zero_points_.elements<std::uint8_t>() : std::span(&common, 1),
                  arguments.scratch + staged_);
      data = arguments.scratch + staged_;
    }
    if (!pass.split) return multiply(index, data, true, zero_point, arguments);
    const std::int64_t count = pass.kernel.batch * pass.kernel.volume.input_pixels() * pass.kernel.inputs;
    auto* halves = scratch_at<std::uint8_t>(arguments, halves_);
    split_data(data, count, halves);
    multiply(index, halves, true, zero_point, arguments);
    multiply(index, halves + count, false, 0, arguments);
  }

  /// Runs a pass on the data, or on a half of it.
  void multiply(std::size_t index, const void* data, bool first_half, std::int32_t zero_point,
                const StepArguments& arguments) const {
    const Pass& pass = passes_[index];
    for (std::size_t term = 0; term < pass.weights.size(); ++term) {
      const bool direct = first_half && writes_sums(pass, term);
      std::byte* result = arguments.scratch + (direct ? sums_ : partial_);
      call_of(arguments, index).run(data, pass.weights[term].data(), result, arguments.scratch + scratchpad_);
      if (direct) continue;
      accumulate(problem_, pass.piece, pass.kernel, result,
                 {decomposition_->signs[term], -zero_point, weight_sums(pass, term)},
                 arguments.scratch + sums_);
    }
  }

  void finish(Range rows, std::int32_t zero_point, const StepArguments& arguments) const {
    SumScaling scaling = scales_.scaling(arguments);
    if (!problem_.quantized())
      return finisher_.finish(arguments, scaling.bias,
                              scratch_at<float>(arguments, sums_) + rows.begin * columns_, rows);
    if (first_writes_sums_ && zero_point != 0) {
      scaling.offsets = weight_sums(passes_[0], 0);
      scaling.offset_factor = -zero_point;
    }
    const auto* sums = scratch_at<std::int32_t>(arguments, sums_);
    Tile<std::int32_t> tile{
        sums + rows.begin * problem_.outputs, problem_.outputs, rows.begin, rows.size(), 0, columns_};
    if (row_factors_.empty()) return finisher_.finish(arguments, scaling, tile);

    std::array<std::int32_t, kMostFinishedRows> row_sums{};
    const std::int64_t offset =
        scaling.offsets ? std::int64_t{scaling.offsets[columns_]} * scaling.offset_factor : 0;
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      row_sums[row - rows.begin] =
          static_cast<std::int32_t>(sums[row * problem_.outputs + columns_] + offset);
    }
    scaling.row_factors = row_factors_.data();
    tile.row_sums = row_sums.data();
    finisher_.finish(arguments, scaling, tile);
  }

  ConvProblem problem_;
  std::shared_ptr<const Decomposition> decomposition_;
  /// Without the column of ones.
  std::int64_t columns_;
  ColumnScales scales_;
  Finisher finisher_;
  std::vector<Pass> passes_;
  bool first_writes_sums_ = false;
  /// Minus the weight's zero points, if there is a column of ones.
  std::vector<std::int32_t> row_factors_;
  /// The data's zero points, if each channel has its own.
  Tensor zero_points_;
  std::string layout_;
  ScratchPlan scratch_;
  RoundedOperand data_;
  std::size_t sums_ = 0;
  std::size_t staged_ = 0;
  std::size_t halves_ = 0;
  std::size_t partial_ = 0;
  std::size_t scratchpad_ = 0;
};

}  // namespace

std::unique_ptr<Step> make_summed_step(const StepRequest& request, Terms& terms) {
  if (terms.problem().data_type == DType::BFloat16 && !has_direct_kernels(terms)) return nullptr;
  return std::make_unique<SummedStep>(request, terms);
}

}  // namespace blocq::onednn

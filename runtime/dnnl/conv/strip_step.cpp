#include <algorithm>

#include "runtime/dnnl/conv/convolution.h"
#include "runtime/dnnl/conv/staging.h"
#include "runtime/dnnl/conv/steps.h"
#include "runtime/dnnl/conv/weight_binder.h"
#include "runtime/dnnl/threads.h"
#include "runtime/kernels/epilogue/finisher.h"
#include "runtime/kernels/layer/cost.h"
#include "runtime/step/scratch_plan.h"

namespace blocq::onednn {
namespace {

constexpr std::int64_t kStripBytes = 128 << 10;

/// A layer cut along its outermost spatial axis into strips of equally many lines, so that one primitive
/// serves all. An image's last strip may overlap the one before.
struct Strips {
  /// `whole` has no padding along that axis.
  Strips(const ConvProblem& whole, int threads) : axis(whole.volume[3 - whole.rank]), strip(whole) {
    line_rows = whole.volume.output_pixels() / axis.output;
    line_bytes = whole.volume.input_pixels() / axis.input * whole.inputs;
    const std::int64_t most_lines = std::max<std::int64_t>(kStripBytes / (4 * line_rows * whole.outputs), 1);
    const std::int64_t wanted =
        round_up(divide_up(axis.output, most_lines), whole.batch % threads == 0 ? 1 : threads);
    lines = divide_up(axis.output, wanted);
    per_image = divide_up(axis.output, lines);
    strip.batch = 1;
    WindowAxis& cut = strip.volume[3 - whole.rank];
    cut.output = lines;
    if (lines == 1) cut.stride = 1;
    cut.input = cut.extent();
  }

  WindowAxis axis;
  ConvProblem strip;
  /// The size of one line: rows of the result, and bytes of the data.
  std::int64_t line_rows = 0;
  std::int64_t line_bytes = 0;
  std::int64_t lines = 0;
  std::int64_t per_image = 0;
};

class StripStep final : public Step {
 public:
  StripStep(const StepRequest& request, Terms& terms, const std::optional<ConvProblem>& staged,
            const Strips& strips, const WeightBinder& binder)
      : problem_(terms.problem()),
        staged_(staged),
        strips_(strips),
        decomposition_(terms.decomposition()),
        primitive_(binder.description()),
        weight_(binder.weight(0, [&] { return terms.term(0); })),
        layout_(binder.layout_text()),
        scales_(request, problem_.outputs),
        finisher_(request, problem_.outputs),
        parts_(request.threads) {
    thread_scratch_.reserve(DType::Int32, strips.strip.result_dims(), kColumnSlack);
    scratchpad_ = thread_scratch_.reserve_bytes(primitive_.scratch_bytes());
  }

  std::string kernel() const override { return primitive_.name() + "+strips+epilogue"; }
  std::string kernel_layout() const override { return layout_; }
  std::size_t scratch_bytes() const override { return staged_ ? element_count(staged_->data_dims()) : 0; }
  std::size_t thread_scratch_bytes() const override { return thread_scratch_.size(); }
  bool set_output_stride(std::int64_t elements) override { return finisher_.set_output_stride(elements); }

  std::unique_ptr<StepState> make_state() const override {
    auto state = std::make_unique<Calls>();
    for (int part = 0; part < parts_; ++part) state->calls.emplace_back(primitive_);
    return state;
  }

  void run(const StepArguments& arguments) const override {
    const std::int32_t zero_point = zero_point_at(arguments.inputs[kDataZeroPoint], problem_.data_type);
    const auto* data = static_cast<const std::byte*>(arguments.inputs[kData]);
    if (staged_) {
      stage_input(problem_, {problem_}, *staged_, data, std::array{static_cast<std::uint8_t>(zero_point)},
                  arguments.scratch);
      data = arguments.scratch;
    }
    SumScaling scaling = scales_.scaling(arguments);
    if (zero_point != 0) scaling.offsets = decomposition_->weight_sums[0][0].data();
    scaling.offset_factor = -zero_point;
    parallel_parts(parts_, [&](int part) {
      const Range share = share_of(problem_.batch * strips_.per_image, part, parts_);
      for (std::int64_t strip = share.begin; strip < share.end; ++strip)
        run_strip(arguments, data, scaling, strip, part);
    });
  }

 private:
  void run_strip(const StepArguments& arguments, const std::byte* data, const SumScaling& scaling,
                 std::int64_t strip, int part) const {
    const WindowAxis& axis = strips_.axis;
    const std::int64_t image = strip / strips_.per_image;
    const std::int64_t first_new_line = strip % strips_.per_image * strips_.lines;
    const std::int64_t first_line = std::min(first_new_line, axis.output - strips_.lines);
    auto* sums = arguments.scratch_of_part<std::int32_t>(part);
    call_of(arguments, part)
        .run(data + (image * axis.input + first_line * axis.stride) * strips_.line_bytes, weight_.data(),
             sums, arguments.scratch_of_part<std::byte>(part) + scratchpad_);

    const std::int64_t first_row = (image * axis.output + first_line) * strips_.line_rows;
    const std::int64_t columns = problem_.outputs;
    const std::int64_t rows = strips_.lines * strips_.line_rows;
    const std::int64_t grain = finished_rows(columns);
    for (std::int64_t row = (first_new_line - first_line) * strips_.line_rows; row < rows; row += grain)
      finisher_.finish(
          arguments, scaling,
          {sums + row * columns, columns, first_row + row, std::min(grain, rows - row), 0, columns});
  }

  ConvProblem problem_;
  std::optional<ConvProblem> staged_;
  Strips strips_;
  std::shared_ptr<const Decomposition> decomposition_;
  Primitive primitive_;
  Tensor weight_;
  std::string layout_;
  ColumnScales scales_;
  Finisher finisher_;
  int parts_;
  /// A strip's sums at offset 0, then the primitive's scratchpad.
  ScratchPlan thread_scratch_;
  std::size_t scratchpad_ = 0;
};

}  // namespace

std::unique_ptr<Step> try_strip_step(const StepRequest& request, Terms& terms) {
  const ConvProblem& problem = terms.problem();
  // Every strip reads all the weights, so those must stay in the cache too.
  if (4 * problem.rows() * problem.outputs <= request.threads * own::cost::kCacheBudget ||
      element_count(request.inputs[kWeight].shape) > own::cost::kCacheBudget || !terms.form(0).empty() ||
      (terms.decomposition()->may_saturate && !problem.is_depthwise()) ||
      is_per_channel(request.inputs[kDataZeroPoint])) {
    return nullptr;
  }
  const WindowAxis& outer = problem.volume[3 - problem.rank];
  std::optional<ConvProblem> staged;
  if (outer.pad_begin != 0 || outer.overhang() > 0 ||
      !runs_in_place(problem, has_zero_point(request.inputs[kDataZeroPoint])))
    staged = staged_problem(problem, 1);
  const Strips strips(staged.value_or(problem), request.threads);
  if (problem.batch * strips.per_image < request.threads) return nullptr;

  const Concurrency alone(1);
  const Convolution convolution{strips.strip, DType::Int32};
  const dnnl::primitive_desc best = convolution.describe();
  if (!is_direct(best)) return nullptr;
  return std::make_unique<StripStep>(request, terms, staged, strips,
                                     WeightBinder(request, convolution, best, ""));
}

}  // namespace blocq::onednn

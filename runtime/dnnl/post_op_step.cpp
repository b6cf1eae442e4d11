#include <optional>

#include "base/parallel.h"
#include "runtime/dnnl/convolution.h"
#include "runtime/dnnl/finisher.h"
#include "runtime/dnnl/post_ops.h"
#include "runtime/dnnl/staging.h"
#include "runtime/dnnl/steps.h"
#include "runtime/kernels/epilogue.h"

namespace blocq::onednn {
namespace {

constexpr int kScalesArgument = DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS;
constexpr int kZeroPointArgument = DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_SRC;
constexpr std::int64_t kTableGrain = 1 << 15;

bool one_primitive_is_exact(const StepRequest& request, const ConvProblem& problem, Terms& terms) {
  if (!problem.quantized()) return true;
  if (has_zero_point(request.inputs[kWeightZeroPoint])) return false;
  // The depthwise kernels widen both operands before they multiply.
  const bool may_saturate = !has_fast_int8(request.target) && !problem.depthwise();
  // Several kernels take the data's zero point out only after converting the sum to float32.
  const std::int64_t depth = element_count(problem.dims({problem.in_channels}, &Axis::kernel));
  const bool may_cancel = has_zero_point(request.inputs[kDataZeroPoint]) && depth > kExactWeightSum / 128;
  return (!may_saturate && !may_cancel) || terms.decomposition()->whole();
}

/// With few inputs a group, oneDNN may merge a window's taps into the channels, and then takes weights that
/// are blocked only by 16 outputs. The kernel's own block may be up to 64, and it mixes the two up when it
/// looks for a later group's sums of weights, which the zero point multiplies.
bool misplaces_zero_point(const ConvProblem& problem, const dnnl::primitive_desc& description) {
  return problem.groups > 1 && problem.out_channels > 16 && description.weights_desc().get_inner_nblks() == 1;
}

void multiply(const float* __restrict values, float first, float second, float* __restrict products,
              std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) products[i] = values[i] * first * second;
}

class PostOpStep final : public Step {
 public:
  /// `staged` is the problem that the primitive solves, if that reads a copy of the data.
  PostOpStep(const StepRequest& request, const std::optional<ConvProblem>& staged, const WeightBinder& binder,
             const PostOps& ops, ArgumentList extra)
      : problem_(problem_of(request)),
        staged_(staged),
        primitive_(binder.description(), std::move(extra)),
        weight_(binder.weight(
            0, [&] { return contraction_of(request).logical_weight(request.inputs[kWeight].constant); })),
        layout_(binder.layout_text()),
        table_(contraction_of(request).common().epilogue.table),
        unit_(ops.unit),
        column_scales_(request, problem_.columns()) {
    for (const auto& operand : ops.operands) operands_.push_back(operand.first);
    scratchpad_ = scratch_.reserve_bytes(primitive_.scratch_bytes());
    scales_ = scratch_.reserve(DType::Float32, {2, problem_.columns()}, kColumnSlack);
    if (staged_) staged_data_ = scratch_.reserve(problem_.data_type, staged_->data_dims());
  }

  std::string kernel() const override { return primitive_.name(); }
  std::string kernel_layout() const override { return layout_; }
  std::size_t scratch_bytes() const override { return scratch_.size(); }

  std::unique_ptr<StepState> make_state() const override {
    auto state = std::make_unique<Calls>();
    state->calls.emplace_back(primitive_);
    return state;
  }

  void run(const StepArguments& arguments) const override {
    Call& call = call_of(arguments);
    set_scales(call, arguments);
    const std::int32_t zero_point = zero_point_at(arguments.inputs[kDataZeroPoint], problem_.data_type);
    call.set(kZeroPointArgument, &zero_point);
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      call.set(operands_[i], arguments.inputs[kFirstEpilogueOperand + i]);
    }
    const void* data = arguments.inputs[kData];
    if (staged_) {
      stage_input(problem_, {problem_}, *staged_, data, static_cast<std::uint8_t>(zero_point),
                  arguments.scratch + staged_data_);
      data = arguments.scratch + staged_data_;
    }
    call.run(data, weight_.data(), arguments.outputs[0], arguments.scratch + scratchpad_);
    if (!table_) return;
    auto* result = static_cast<std::uint8_t*>(arguments.outputs[0]);
    parallel_for(problem_.rows() * problem_.columns(), kTableGrain,
                 [&](std::int64_t begin, std::int64_t end) {
                   look_up(*table_, result + begin, result + begin, end - begin);
                 });
  }

 private:
  /// The data's scale may be known only now.
  void set_scales(Call& call, const StepArguments& arguments) const {
    const SumScaling scaling = column_scales_.scaling(arguments);
    if (!problem_.quantized()) return call.set(DNNL_ARG_BIAS, scaling.bias);
    const std::int64_t columns = problem_.columns();
    auto* scales = scratch_at<float>(arguments, scales_);
    multiply(scaling.scales, scaling.scale, 1 / unit_, scales, columns);
    multiply(scaling.bias, 1, 1 / unit_, scales + columns, columns);
    call.set(kScalesArgument, scales);
    call.set(DNNL_ARG_BIAS, scales + columns);
  }

  ConvProblem problem_;
  std::optional<ConvProblem> staged_;
  Primitive primitive_;
  Tensor weight_;
  std::string layout_;
  std::optional<LookupTable> table_;
  float unit_;
  ColumnScales column_scales_;
  std::vector<int> operands_;
  ScratchPlan scratch_;
  std::size_t scratchpad_ = 0;
  std::size_t scales_ = 0;
  std::size_t staged_data_ = 0;
};

}  // namespace

std::unique_ptr<Step> try_post_op_step(const StepRequest& request, Terms& terms) {
  const ContractionParams& params = contraction_of(request).common();
  const ConvProblem problem = problem_of(request);
  if (problem.transposed || params.integer_result || request.outputs.size() > 1 ||
      !fits_post_ops(params.epilogue) || !one_primitive_is_exact(request, problem, terms)) {
    return nullptr;
  }

  const PostOps ops = make_post_ops(params.epilogue, problem.result_dims(), problem.quantized());
  if (!can_fold(request, 1 / ops.unit)) return nullptr;
  const bool zero_point = has_zero_point(request.inputs[kDataZeroPoint]);
  std::optional<ConvProblem> staged;
  if (!runs_in_place(problem, zero_point)) staged = staged_problem(problem, 1);
  Convolution convolution{staged.value_or(problem),
                          params.epilogue.output ? params.epilogue.output->type : DType::Float32,
                          request.inputs[kBias].present()};
  convolution.attributes.set_post_ops(ops.chain);
  ArgumentList extra = ops.operands;
  if (problem.quantized()) {
    convolution.attributes.set_scales_mask(DNNL_ARG_WEIGHTS, problem.groups > 1 ? 0b11 : 0b1);
    extra.emplace_back(kScalesArgument, vector_of(DType::Float32, problem.columns()));
  }
  if (zero_point) {
    convolution.attributes.set_zero_points_mask(DNNL_ARG_SRC, 0);
    extra.emplace_back(kZeroPointArgument, vector_of(DType::Int32, 1));
  }
  const dnnl::primitive_desc best = convolution.describe();
  if (!is_direct(best)) return nullptr;
  if (zero_point && misplaces_zero_point(problem, best)) return nullptr;
  return std::make_unique<PostOpStep>(request, staged, WeightBinder(request, convolution, best, ""), ops,
                                      std::move(extra));
}

}  // namespace blocq::onednn

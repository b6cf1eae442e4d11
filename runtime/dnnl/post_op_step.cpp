#include <algorithm>

#include "base/dtype.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "partition/weight_transforms.h"
#include "runtime/dnnl/convolution.h"
#include "runtime/dnnl/post_ops.h"
#include "runtime/dnnl/steps.h"
#include "runtime/kernels/epilogue.h"

namespace blocq::onednn {
namespace {

constexpr int kScalesArgument = DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS;
constexpr int kZeroPointArgument = DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_SRC;
constexpr std::int64_t kTableGrain = 1 << 15;

bool may_saturate(const StepRequest& request, const ConvProblem& problem) {
  // The depthwise kernels widen both operands before they multiply.
  if (!problem.quantized() || has_fast_int8(request.target) || problem.depthwise()) return false;
  return std::ranges::any_of(request.inputs[kWeight].constant.elements<std::int8_t>(),
                             [](int weight) { return std::abs(weight) > kUnsaturatedWeight; });
}

/// A constant of one element or one per column, as one per column.
std::vector<float> per_column(const Operand& operand, std::int64_t columns, float otherwise) {
  std::vector<float> values(columns, otherwise);
  if (!operand.present()) return values;
  for (std::int64_t i = 0; i < columns; ++i)
    values[i] = operand.constant.data<float>()[i % operand.constant.size()];
  return values;
}

class PostOpStep final : public Step {
 public:
  PostOpStep(const StepRequest& request, const ConvProblem& problem, const WeightBinder& binder,
             const PostOps& ops, ArgumentList extra)
      : primitive_(binder.description(), std::move(extra)),
        weight_(binder.weight(
            0, [&] { return contraction_of(request).logical_weight(request.inputs[kWeight].constant); })),
        layout_(binder.layout_text()),
        table_(contraction_of(request).common().epilogue.table),
        data_type_(problem.data_type),
        result_size_(problem.rows() * problem.columns()),
        unit_(ops.unit),
        bias_(per_column(request.inputs[kBias], problem.columns(), 0)) {
    for (const auto& operand : ops.operands) operands_.push_back(operand.first);
    for (float& bias : bias_) bias /= unit_;
    if (!problem.quantized()) return;
    scales_ = per_column(request.inputs[kWeightScale], problem.columns(), 1);
    const Operand& data_scale = request.inputs[kDataScale];
    dynamic_scale_ = data_scale.present() && !data_scale.constant.defined();
    if (!dynamic_scale_) apply_data_scale(per_column(data_scale, 1, 1)[0], scales_.data());
  }

  std::string kernel() const override { return primitive_.name(); }
  std::string kernel_layout() const override { return layout_; }
  std::size_t scratch_bytes() const override { return scales_bytes() + primitive_.scratch_bytes(); }

  std::unique_ptr<StepState> make_state() const override {
    auto state = std::make_unique<Calls>();
    Call& call = state->calls.emplace_back(primitive_);
    call.set(DNNL_ARG_BIAS, bias_.data());
    call.set(kScalesArgument, scales_.data());
    return state;
  }

  void run(const StepArguments& arguments) const override {
    Call& call = call_of(arguments);
    if (dynamic_scale_) {
      apply_data_scale(*static_cast<const float*>(arguments.inputs[kDataScale]),
                       reinterpret_cast<float*>(arguments.scratch));
      call.set(kScalesArgument, arguments.scratch);
    }
    const std::int32_t zero_point = zero_point_at(arguments.inputs[kDataZeroPoint], data_type_);
    call.set(kZeroPointArgument, &zero_point);
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      call.set(operands_[i], arguments.inputs[kFirstEpilogueOperand + i]);
    }
    call.run(arguments.inputs[kData], weight_.data(), arguments.outputs[0],
             arguments.scratch + scales_bytes());
    if (!table_) return;
    auto* result = static_cast<std::uint8_t*>(arguments.outputs[0]);
    parallel_for(result_size_, kTableGrain, [&](std::int64_t begin, std::int64_t end) {
      look_up(*table_, result + begin, result + begin, end - begin);
    });
  }

 private:
  std::size_t scales_bytes() const {
    return dynamic_scale_ ? round_up(scales_.size() * sizeof(float), kCacheLine) : 0;
  }

  void apply_data_scale(float data_scale, float* scales) const {
    for (std::size_t i = 0; i < scales_.size(); ++i) scales[i] = data_scale * scales_[i] / unit_;
  }

  Primitive primitive_;
  Tensor weight_;
  std::string layout_;
  std::optional<LookupTable> table_;
  DType data_type_;
  std::int64_t result_size_;
  float unit_;
  std::vector<float> bias_;
  /// The weight's alone if the data's is known only at run time.
  std::vector<float> scales_;
  bool dynamic_scale_ = false;
  std::vector<int> operands_;
};

}  // namespace

std::unique_ptr<Step> try_post_op_step(const StepRequest& request) {
  const ContractionParams& params = contraction_of(request).common();
  const ConvProblem problem = problem_of(request);
  if (problem.transposed || params.integer_result || request.outputs.size() > 1 ||
      has_zero_point(request.inputs[kWeightZeroPoint]) || !fits_post_ops(params.epilogue) ||
      may_saturate(request, problem)) {
    return nullptr;
  }

  const PostOps ops = make_post_ops(
      params.epilogue, problem.dims({problem.batch, problem.columns()}, &Axis::output), problem.quantized());
  Convolution convolution{problem, params.epilogue.output ? params.epilogue.output->type : DType::Float32,
                          request.inputs[kBias].present()};
  convolution.attributes.set_post_ops(ops.chain);
  ArgumentList extra = ops.operands;
  if (problem.quantized()) {
    convolution.attributes.set_scales_mask(DNNL_ARG_WEIGHTS, problem.groups > 1 ? 0b11 : 0b1);
    extra.emplace_back(kScalesArgument, vector_of(DType::Float32, problem.columns()));
  }
  if (has_zero_point(request.inputs[kDataZeroPoint])) {
    convolution.attributes.set_zero_points_mask(DNNL_ARG_SRC, 0);
    extra.emplace_back(kZeroPointArgument, vector_of(DType::Int32, 1));
  }
  const dnnl::primitive_desc best = convolution.describe();
  if (!is_direct(best)) return nullptr;
  return std::make_unique<PostOpStep>(request, problem, WeightBinder(request, convolution, best, ""), ops,
                                      std::move(extra));
}

}  // namespace blocq::onednn

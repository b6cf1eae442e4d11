#include <optional>

#include "base/parallel.h"
#include "runtime/dnnl/conv/convolution.h"
#include "runtime/dnnl/conv/post_ops.h"
#include "runtime/dnnl/conv/staging.h"
#include "runtime/dnnl/conv/steps.h"
#include "runtime/dnnl/conv/weight_binder.h"
#include "runtime/dnnl/rounded_operand.h"
#include "runtime/kernels/epilogue/look_up.h"
#include "runtime/step/packed_weight.h"
#include "runtime/step/scratch_plan.h"

namespace blocq::onednn {
namespace {

constexpr std::int64_t kTableGrain = 1 << 15;

class PostOpStep final : public Step {
 public:
  /// `staged` is the problem that the primitive solves, if that reads a copy of the data.
  PostOpStep(const StepRequest& request, const ConvProblem& problem, const std::optional<ConvProblem>& staged,
             const WeightBinder& binder, const PostOps& ops)
      : problem_(problem),
        staged_(staged),
        primitive_(binder.description(), ops.operands),
        weight_(binder.weight(0, [&] { return request.weight->logical(); })),
        layout_(binder.layout_text()),
        table_(contraction_of(request).common().epilogue.table),
        data_(request, kData, problem.data_type, scratch_) {
    for (const auto& operand : ops.operands) operands_.push_back(operand.first);
    scratchpad_ = scratch_.reserve_bytes(primitive_.scratch_bytes());
    if (staged_) staged_data_ = scratch_.reserve(problem_.data_type, staged_->data_dims());
  }

  std::string kernel() const override { return primitive_.name(); }
  std::string kernel_layout() const override { return layout_; }
  DType rounds_to() const override { return data_.rounds_to(); }
  std::size_t scratch_bytes() const override { return scratch_.size(); }

  std::unique_ptr<StepState> make_state() const override {
    auto state = std::make_unique<Calls>();
    state->calls.emplace_back(primitive_);
    return state;
  }

  void run(const StepArguments& arguments) const override {
    Call& call = call_of(arguments);
    call.set(DNNL_ARG_BIAS, arguments.inputs[kBias]);
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      call.set(operands_[i], arguments.inputs[kFirstEpilogueOperand + i]);
    }
    const void* data = data_.read(arguments);
    if (staged_) {
      stage_input(problem_, {problem_}, *staged_, data, {}, arguments.scratch + staged_data_);
      data = arguments.scratch + staged_data_;
    }
    call.run(data, weight_.data(), arguments.outputs[0], arguments.scratch + scratchpad_);
    if (!table_) return;
    auto* result = static_cast<std::uint8_t*>(arguments.outputs[0]);
    parallel_for(problem_.rows() * problem_.outputs, kTableGrain, [&](std::int64_t begin, std::int64_t end) {
      look_up(*table_, result + begin, result + begin, end - begin);
    });
  }

 private:
  ConvProblem problem_;
  std::optional<ConvProblem> staged_;
  Primitive primitive_;
  Tensor weight_;
  std::string layout_;
  std::optional<LookupTable> table_;
  std::vector<int> operands_;
  ScratchPlan scratch_;
  RoundedOperand data_;
  std::size_t scratchpad_ = 0;
  std::size_t staged_data_ = 0;
};

}  // namespace

std::unique_ptr<Step> try_post_op_step(const StepRequest& request, const ConvProblem& problem) {
  const Epilogue& epilogue = contraction_of(request).common().epilogue;
  if (problem.transposed || request.outputs.size() > 1 || !fits_post_ops(epilogue)) return nullptr;
  for (std::size_t i = kFirstEpilogueOperand; i < request.inputs.size(); ++i) {
    if (request.inputs[i].shape != request.outputs[0].shape) return nullptr;
  }

  const PostOps ops = make_post_ops(epilogue, problem.result_dims());
  std::optional<ConvProblem> staged;
  if (!runs_in_place(problem, false)) staged = staged_problem(problem, 1);
  Convolution convolution{staged.value_or(problem), stored_type(epilogue.output),
                          request.inputs[kBias].present()};
  convolution.attributes.set_post_ops(ops.chain);
  const dnnl::primitive_desc best = convolution.describe();
  if (!is_direct(best)) return nullptr;
  return std::make_unique<PostOpStep>(request, problem, staged, WeightBinder(request, convolution, best, ""),
                                      ops);
}

}  // namespace blocq::onednn

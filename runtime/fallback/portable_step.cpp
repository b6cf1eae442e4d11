#include "runtime/fallback/portable_step.h"

namespace blocq {
namespace {

struct Tensors final : StepState {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
};

class PortableStep final : public Step {
 public:
  PortableStep(OpPtr op, std::vector<Tensor> inputs, std::vector<Tensor> outputs, std::string kernel)
      : op_(std::move(op)), kernel_(std::move(kernel)) {
    tensors_.inputs = std::move(inputs);
    tensors_.outputs = std::move(outputs);
  }

  std::string kernel() const override { return kernel_; }
  std::unique_ptr<StepState> make_state() const override { return std::make_unique<Tensors>(tensors_); }

  void run(const StepArguments& arguments) const override {
    auto& tensors = static_cast<Tensors&>(*arguments.state);
    for (std::size_t i = 0; i < tensors.inputs.size(); ++i) tensors.inputs[i].rebind(arguments.inputs[i]);
    for (std::size_t i = 0; i < tensors.outputs.size(); ++i) tensors.outputs[i].rebind(arguments.outputs[i]);
    op_->run(tensors.inputs, tensors.outputs);
  }

 private:
  OpPtr op_;
  std::string kernel_;
  Tensors tensors_;
};

class FallbackCandidate final : public Candidate {
 public:
  std::string name() const override { return "portable"; }
  std::optional<double> cycles(const StepRequest& /*request*/, double /*to_beat*/) const override {
    return 0;
  }
  std::unique_ptr<Step> make_step(const StepRequest& request) const override {
    return make_portable_step(request.op, outlines_of(request.inputs), outlines_of(request.outputs),
                              portable_kernel_name(*request.op));
  }
};

}  // namespace

std::unique_ptr<Candidate> fallback_candidate() { return std::make_unique<FallbackCandidate>(); }

std::string portable_kernel_name(const Op& op) { return str("portable:", op.spec().type); }

std::unique_ptr<Step> make_portable_step(OpPtr op, std::vector<Tensor> inputs, std::vector<Tensor> outputs,
                                         std::string kernel) {
  return std::make_unique<PortableStep>(std::move(op), std::move(inputs), std::move(outputs),
                                        std::move(kernel));
}

}  // namespace blocq

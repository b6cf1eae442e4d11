#include "runtime/kernels/rotary.h"

#include "ops/attention/rotary.h"

namespace blocq {
namespace {

class RotaryStep final : public Step {
 public:
  RotaryStep(const RotaryLayout& layout, Rotary::Places places, Tensor positions)
      : layout_(layout), places_(places), positions_(std::move(positions)) {}

  std::string kernel() const override { return "blocq:rotary"; }

  void run(const StepArguments& arguments) const override {
    const auto floats = [&](std::size_t index) { return static_cast<const float*>(arguments.inputs[index]); };
    Tensor positions = positions_;
    if (positions.defined()) positions.rebind(arguments.inputs[places_.positions]);
    layout_.rotate(floats(0), floats(places_.cosines), floats(places_.sines), positions,
                   static_cast<float*>(arguments.outputs[0]));
  }

 private:
  RotaryLayout layout_;
  Rotary::Places places_;
  /// The type and shape of the positions. Undefined if the node has none.
  Tensor positions_;
};

}  // namespace

std::unique_ptr<Step> make_rotary_step(const StepRequest& request) {
  const auto& op = dynamic_cast<const Rotary&>(*request.op);
  const std::vector<Tensor> inputs = outlines_of(request.inputs);
  const std::optional<RotaryLayout> layout = op.layout(inputs);
  if (!layout) return nullptr;
  return std::make_unique<RotaryStep>(*layout, op.places(), Inputs(inputs)[op.places().positions]);
}

}  // namespace blocq

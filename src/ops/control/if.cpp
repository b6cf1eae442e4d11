#include "base/dtype.h"
#include "ops/control/body.h"
#include "ops/support/checks.h"

namespace blocq {
namespace {

class If final : public ControlFlow {
 public:
  explicit If(OpReader& reader) : then_(reader, "then_branch"), else_(reader, "else_branch") {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    if (then_.own_inputs(inputs.size()) != 1) fail("it takes exactly one input");
    require_type(inputs[0], DType::Bool, "the condition");
    std::vector<DType> types = then_.result_types({}, inputs);
    if (types != else_.result_types({}, inputs))
      fail("its branches differ in the number or types of their outputs");
    return types;
  }

  std::vector<Tensor> evaluate_with(Inputs inputs, BodyRunner run_body) const override {
    require_one_element(inputs[0], "the condition");
    const Body& branch = integer_at(inputs[0]) != 0 ? then_ : else_;
    std::vector<Tensor> outputs = branch.run({}, inputs, run_body);
    outputs.resize(spec().output_count);
    return outputs;
  }

  std::vector<Tensor> first_body_inputs(Inputs inputs) const override {
    return then_.with_captures({}, inputs);
  }

 private:
  Body then_;
  Body else_;
};

const OpRegistration kRegistration = {{"If", 1, kVariadic, construct<If>, kVariadic}};

}  // namespace
}  // namespace blocq

#include <algorithm>
#include <limits>

#include "base/dtype.h"
#include "ops/control/body.h"
#include "ops/control/iteration.h"
#include "ops/support/checks.h"

namespace blocq {
namespace {

// Inputs: the trip count, the condition, carried values. The body takes the iteration's number in place of
// the first, and yields the condition, the carried values and the scan outputs.
class Loop final : public ControlFlow {
 public:
  explicit Loop(OpReader& reader) : body_(reader, "body") {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    std::vector<DType> own(inputs.begin(), inputs.end());
    own.resize(body_.own_inputs(inputs.size()));
    own.resize(std::max(own.size(), kFirstCarried));
    require_indices(own[0], "the trip count");
    if (own[1] != DType::Undefined) require_type(own[1], DType::Bool, "the condition");
    std::vector<DType> arguments = own;
    arguments[0] = DType::Int64;
    arguments[1] = DType::Bool;
    std::vector<DType> types = body_.result_types(arguments, inputs);
    if (types.empty() || types[0] != DType::Bool)
      fail("the first output of its body must be the condition, a bool");
    types.erase(types.begin());
    check_carried(std::span(own).subspan(kFirstCarried), types);
    return types;
  }

  std::vector<Tensor> evaluate_with(Inputs inputs, BodyRunner run_body) const override {
    std::vector<Tensor> state = own_inputs(inputs);
    const std::size_t carried = state.size() - kFirstCarried;
    ScanOutputs scans(body_.graph().outputs.size() - 1 - carried);
    const Tensor count = state[0];
    // With a trip count alone, ONNX ignores the condition that the body yields.
    const bool conditional = state[1].defined() || !count.defined();
    if (!state[1].defined()) state[1] = make_scalar(true);
    const std::int64_t trips =
        count.defined() ? single(count, "the trip count") : std::numeric_limits<std::int64_t>::max();

    for (std::int64_t trip = 0; trip < trips && (!conditional || single(state[1], "the condition") != 0);
         ++trip) {
      state[0] = as_declared(make_scalar(trip), 0);
      state[1] = as_declared(state[1], 1);
      std::vector<Tensor> results = body_.run(state, inputs, run_body);
      for (std::size_t i = 0; i <= carried; ++i) state[1 + i] = std::move(results[i]);
      scans.append(std::span(results).subspan(1 + carried));
    }

    std::vector<Tensor> outputs(state.begin() + kFirstCarried, state.end());
    for (const std::vector<Tensor>& slices : scans.iterations) {
      outputs.push_back(slices.empty() ? body_.empty_stack(1 + outputs.size(), 0, first_body_inputs(inputs))
                                       : stack(slices, 0));
    }
    outputs.resize(spec().output_count);
    return outputs;
  }

  std::vector<Tensor> first_body_inputs(Inputs inputs) const override {
    std::vector<Tensor> state = own_inputs(inputs);
    state[0] = as_declared(placeholder(DType::Int64, {}), 0);
    state[1] = as_declared(placeholder(DType::Bool, {}), 1);
    return body_.with_captures(std::move(state), inputs);
  }

 private:
  static constexpr std::size_t kFirstCarried = 2;

  /// The inputs other than captures. The trip count and the condition have their places even if they are left
  /// out.
  std::vector<Tensor> own_inputs(Inputs inputs) const {
    std::vector<Tensor> own(inputs.begin(), inputs.end() - static_cast<std::ptrdiff_t>(body_.captures()));
    own.resize(std::max(own.size(), kFirstCarried));
    return own;
  }

  static std::int64_t single(const Tensor& tensor, std::string_view what) {
    require_one_element(tensor, what);
    return integer_at(tensor);
  }

  // Some exporters declare the body's scalars with shape [1], and the passes have relied on the declared
  // rank.
  Tensor as_declared(const Tensor& scalar, std::size_t input) const {
    const auto& shape = body_.graph().values[body_.graph().inputs[input]].shape;
    if (!shape) return scalar;
    require_one_element(scalar, "the condition");
    return scalar.reshaped(Shape(shape->size(), 1));
  }

  Body body_;
};

const OpRegistration kRegistration = {{"Loop", 0, kVariadic, construct<Loop>, kVariadic}};

}  // namespace
}  // namespace blocq

#include <limits>

#include "base/dtype.h"
#include "ops/control/body.h"
#include "ops/support/checks.h"

namespace blocq {
namespace {

// Inputs: the trip count, the condition, carried values. The body takes the iteration's number in place of
// the first, and yields the condition, the carried values and the scan outputs.
class Loop final : public DynamicOp {
 public:
  explicit Loop(OpReader& reader) : body_(reader, "body") {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    const InputTypes own = inputs.first(body_.own_inputs(inputs.size()));
    if (own.size() < kFirstCarried) fail("it needs a trip count and a condition, even if they are left out");
    require_indices(own[0], "the trip count");
    if (own[1] != DType::Undefined) require_type(own[1], DType::Bool, "the condition");
    std::vector<DType> arguments(own.begin(), own.end());
    arguments[0] = DType::Int64;
    arguments[1] = DType::Bool;
    std::vector<DType> types = body_.result_types(arguments, inputs);
    if (types.empty() || types[0] != DType::Bool)
      fail("the first output of its body must be the condition, a bool");
    types.erase(types.begin());
    check_carried(own.subspan(kFirstCarried), types);
    return types;
  }

  std::vector<Tensor> evaluate(Inputs inputs) const override {
    std::vector<Tensor> state(inputs.begin(), inputs.end());
    state.resize(body_.own_inputs(inputs.size()));
    const std::size_t carried = state.size() - kFirstCarried;
    ScanOutputs scans(body_.graph().outputs.size() - 1 - carried);
    if (!inputs.has(1)) state[1] = as_declared(make_scalar(true), 1);
    // With a trip count alone, ONNX ignores the condition that the body yields.
    const bool conditional = inputs.has(1) || !inputs.has(0);
    const std::int64_t trips =
        inputs.has(0) ? single(inputs[0], "the trip count") : std::numeric_limits<std::int64_t>::max();

    for (std::int64_t trip = 0; trip < trips && (!conditional || single(state[1], "the condition") != 0);
         ++trip) {
      state[0] = as_declared(make_scalar(trip), 0);
      std::vector<Tensor> results = body_.run(state, inputs);
      for (std::size_t i = 0; i <= carried; ++i) state[1 + i] = std::move(results[i]);
      scans.append(std::span(results).subspan(1 + carried));
    }

    std::vector<Tensor> outputs = owned_copies(std::span(state).subspan(kFirstCarried), carried);
    for (std::size_t i = 0; i < scans.iterations.size(); ++i)
      outputs.push_back(body_.stack(1 + carried + i, scans.iterations[i], 0));
    outputs.resize(spec().output_count);
    return outputs;
  }

 private:
  static constexpr std::size_t kFirstCarried = 2;

  static std::int64_t single(const Tensor& tensor, std::string_view what) {
    require_one_element(tensor, what);
    return integer_at(tensor);
  }

  // Some exporters declare the body's scalars with shape [1].
  Tensor as_declared(const Tensor& scalar, std::size_t input) const {
    const auto& shape = body_.graph().values[body_.graph().inputs[input]].shape;
    return shape && shape->size() == 1 ? scalar.reshaped({1}) : scalar;
  }

  Body body_;
};

const OpRegistration kRegistration = {{"Loop", 0, kVariadic, construct<Loop>, kVariadic}};

}  // namespace
}  // namespace blocq

#include "ir/traits.h"
#include "ops/recurrent/sweep.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"

namespace blocq {
namespace {

RecurrentParams read_params(OpReader& reader) {
  RecurrentParams params;
  params.direction = static_cast<RecurrentParams::Direction>(
      reader.choice("direction", {"forward", "reverse", "bidirectional"}));
  params.batch_first = reader.flag("layout", false);
  if (const auto* clip = reader.find<float>("clip")) {
    if (!(*clip > 0)) fail("clip must be positive, but is ", *clip);
    params.clip = *clip;
  }
  Strings functions = {"Tanh"};
  if (reader.type() == "GRU") {
    params.cell = Cell::Gru;
    params.linear_before_reset = reader.flag("linear_before_reset", false);
    functions = {"Sigmoid", "Tanh"};
  } else if (reader.type() == "LSTM") {
    params.cell = Cell::Lstm;
    params.input_forget = reader.flag("input_forget", false);
    functions = {"Sigmoid", "Tanh", "Tanh"};
  }
  params.functions = read_gate_functions(reader, functions, params.directions());
  return params;
}

void require_shape(const Tensor& tensor, const Shape& shape, std::string_view name) {
  if (tensor.defined() && tensor.shape() != shape)
    fail(name, " must have shape ", shape, ", but has ", tensor.shape());
}

// RNN, GRU and LSTM.
class Recurrent final : public Op {
 public:
  explicit Recurrent(OpReader& reader)
      : params_(read_params(reader)), hidden_size_(reader.integer("hidden_size", -1)) {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_indices(type_at(inputs, kLengths), "sequence_lens");
    std::vector<DType> numbers(inputs.begin(), inputs.end());
    if (numbers.size() > kLengths) numbers[kLengths] = DType::Undefined;
    require_floating(common_type(numbers));
    return Op::result_types(inputs);
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    require_rank(inputs[kSequence], 3, "X");
    require_rank(inputs[kHiddenWeights], 3, "R");
    const Shape& x = inputs[kSequence].shape();
    const std::int64_t steps = x[params_.batch_first ? 1 : 0];
    const std::int64_t batch = x[params_.batch_first ? 0 : 1];
    const std::int64_t size = inputs[kHiddenWeights].shape()[2];
    if (hidden_size_ != -1 && hidden_size_ != size)
      fail("hidden_size is ", hidden_size_, ", but R is for ", size);
    const std::int64_t directions = params_.directions();
    const std::int64_t width = params_.gates() * size;
    const Shape state = params_.batch_first ? Shape{batch, directions, size} : Shape{directions, batch, size};
    require_shape(inputs[kInputWeights], {directions, width, x[2]}, "W");
    require_shape(inputs[kHiddenWeights], {directions, width, size}, "R");
    require_shape(inputs[kGateBiases], {directions, 2 * width}, "B");
    require_shape(inputs[kLengths], {batch}, "sequence_lens");
    require_shape(inputs[kInitialHidden], state, "initial_h");
    require_shape(inputs[kInitialCell], state, "initial_c");
    require_shape(inputs[kPeepholes], {directions, 3 * size}, "P");

    std::vector<Shape> shapes(spec().output_count, state);
    shapes[0] =
        params_.batch_first ? Shape{batch, steps, directions, size} : Shape{steps, directions, batch, size};
    return shapes;
  }

  void run(Inputs inputs, Outputs outputs) const override {
    run_in_float(computing_type(inputs[kSequence].type()), inputs, outputs,
                 [&](Inputs converted, Outputs results) { sweep(params_, converted, results); });
  }

  Traits traits() const override { return {.multiplies_weights = true}; }

 private:
  RecurrentParams params_;
  std::int64_t hidden_size_;
};

const OpRegistration kRegistration = {
    {"RNN", 3, 6, construct<Recurrent>, 2},
    {"GRU", 3, 6, construct<Recurrent>, 2},
    {"LSTM", 3, 8, construct<Recurrent>, 3},
};

}  // namespace
}  // namespace blocq

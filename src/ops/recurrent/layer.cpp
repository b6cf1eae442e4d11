#include "ops/recurrent/layer.h"

#include "base/dtype.h"
#include "ir/traits.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/copy.h"

namespace blocq {
namespace {

Cell cell_of(std::string_view type) {
  return type == "RNN" ? Cell::Rnn : type == "GRU" ? Cell::Gru : Cell::Lstm;
}

/// The place of the weight's scales, which its zero points follow.
std::size_t scales_of(RecurrentLayer::Input weight) {
  return weight == RecurrentLayer::kInputWeights ? RecurrentLayer::kInputScales
                                                 : RecurrentLayer::kHiddenScales;
}

char letter_of(RecurrentLayer::Input weight) { return weight == RecurrentLayer::kInputWeights ? 'W' : 'R'; }

}  // namespace

RecurrentLayer::RecurrentLayer(OpReader& reader)
    : params_(RecurrentParams::read(reader, cell_of(reader.type()))),
      quantized_(reader.type() == "DynamicQuantizeLSTM"),
      hidden_size_(reader.integer("hidden_size", -1)) {}

std::vector<DType> RecurrentLayer::result_types(InputTypes inputs) const {
  require_indices(type_at(inputs, kLengths), "sequence_lens");
  std::vector<DType> numbers(inputs.begin(), inputs.end());
  if (numbers.size() > kLengths) numbers[kLengths] = DType::Undefined;
  if (quantized_) {
    require_type(inputs[kSequence], DType::Float32, "X");
    for (const Input weight : {kInputWeights, kHiddenWeights}) {
      const char letter = letter_of(weight);
      const std::size_t scales = scales_of(weight);
      if (!is_8bit(inputs[weight])) fail(letter, " must be int8 or uint8, but is ", inputs[weight]);
      require_type(type_at(inputs, scales), DType::Float32, str(letter, "_scale"));
      require_type(type_at(inputs, scales + 1), inputs[weight], str(letter, "_zero_point"));
      numbers[weight] = numbers[scales + 1] = DType::Undefined;
    }
  }
  require_floating(common_type(numbers));
  return Op::result_types(inputs);
}

std::int64_t RecurrentLayer::check_weights(Inputs inputs) const {
  require_rank(inputs[kInputWeights], 3, "W");
  require_rank(inputs[kHiddenWeights], 3, "R");
  const std::size_t depth_axis = quantized_ ? 1 : 2;
  const std::int64_t size = inputs[kHiddenWeights].shape()[depth_axis];
  if (hidden_size_ != -1 && hidden_size_ != size)
    fail("hidden_size is ", hidden_size_, ", but R is for ", size);
  const std::int64_t directions = params_.directions();
  const std::int64_t width = checked_multiply(params_.gates(), size);
  require_shape(inputs[kBiases], {directions, checked_multiply(2, width)}, "B");
  for (const Input weight : {kInputWeights, kHiddenWeights}) {
    Shape shape = {directions, width, width};
    shape[depth_axis] = inputs[weight].shape()[depth_axis];
    if (weight == kInputWeights && inputs.has(kSequence)) shape[depth_axis] = inputs[kSequence].shape()[2];
    require_shape(inputs[weight], shape, str(letter_of(weight)));
    for (std::size_t i = 0; quantized_ && i < 2; ++i) {
      const Tensor& parameter = inputs[scales_of(weight) + i];
      require_shape(parameter, parameter.rank() < 2 ? Shape{directions} : Shape{directions, width},
                    str(letter_of(weight), i == 0 ? "_scale" : "_zero_point"));
    }
  }
  return size;
}

GateWeights RecurrentLayer::weights(Inputs inputs, Input which) const {
  const Tensor& values = inputs[which];
  if (!quantized_) return {values};
  const auto per_column = [&](const Tensor& given) {
    if (given.rank() == 2) return given;
    Tensor spread(given.type(), {params_.directions(), values.shape()[2]});
    broadcast_into(given.reshaped({params_.directions(), 1}), spread);
    return spread;
  };
  return {values, true, per_column(inputs[scales_of(which)]), per_column(inputs[scales_of(which) + 1])};
}

std::vector<Shape> RecurrentLayer::result_shapes(Inputs inputs) const {
  require_rank(inputs[kSequence], 3, "X");
  return recurrent_shapes(params_, {params_, inputs[kSequence].shape(), check_weights(inputs)}, inputs,
                          spec().output_count);
}

void RecurrentLayer::run(Inputs inputs, Outputs outputs) const {
  const DType type = computing_type(inputs[kSequence].type());
  run_in_float(type, inputs, outputs, [&](Inputs wide, Outputs results) {
    const GateWeights hidden = weights(wide, kHiddenWeights);
    const GateBiases biases = split_biases(params_, hidden.depth(), type, wide[kBiases]);
    sweep_plainly(params_, project(wide[kSequence], weights(wide, kInputWeights), biases.projection), hidden,
                  biases.reset, wide, results);
  });
}

Traits RecurrentLayer::traits() const { return {.multiplies_weights = true}; }

namespace {

const OpRegistration kRegistration = {
    {"RNN", 3, 6, construct<RecurrentLayer>, 2},
    {"GRU", 3, 6, construct<RecurrentLayer>, 2},
    {"LSTM", 3, 8, construct<RecurrentLayer>, 3},
    {"DynamicQuantizeLSTM", 3, 12, construct<RecurrentLayer>, 3, kMicrosoftDomain},
};

}  // namespace
}  // namespace blocq

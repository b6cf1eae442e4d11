#include "ir/op.h"

namespace blocq {

const Tensor& Inputs::operator[](std::size_t index) const {
  static const Tensor left_out;
  return index < tensors_.size() ? tensors_[index] : left_out;
}

Op::~Op() = default;

std::vector<DType> Op::result_types(InputTypes inputs) const {
  return std::vector<DType>(spec_.output_count, inputs[0]);
}

std::vector<Shape> Op::result_shapes(Inputs inputs) const {
  return std::vector<Shape>(spec_.output_count, inputs[0].shape());
}

std::vector<Tensor> Op::evaluate(Inputs inputs) const {
  std::vector<DType> input_types;
  for (const Tensor& input : inputs) input_types.push_back(input.type());
  const std::vector<DType> types = result_types(input_types);
  std::vector<Shape> shapes = result_shapes(inputs);
  if (is_view()) return {inputs[0].reshaped(std::move(shapes[0]))};

  std::vector<Tensor> outputs;
  bool any_elements = false;
  for (std::size_t i = 0; i < spec_.output_count; ++i) {
    any_elements |= outputs.emplace_back(types.at(i), std::move(shapes.at(i))).size() > 0;
  }
  if (any_elements) run(inputs, outputs);
  return outputs;
}

void DynamicOp::run(Inputs /*inputs*/, Outputs /*outputs*/) const {
  fail(spec().type, " cannot write into outputs that were shaped beforehand");
}

}  // namespace blocq

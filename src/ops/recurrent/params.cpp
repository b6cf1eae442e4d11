#include "ops/recurrent/params.h"

#include "ops/support/checks.h"

namespace blocq {

RecurrentParams RecurrentParams::read(OpReader& reader, Cell cell) {
  RecurrentParams params{.cell = cell};
  params.direction =
      static_cast<Direction>(reader.choice("direction", {"forward", "reverse", "bidirectional"}));
  params.batch_first = reader.flag("layout", false);
  if (const auto* clip = reader.find<float>("clip")) {
    if (!(*clip > 0)) fail("clip must be positive, but is ", *clip);
    params.clip = *clip;
  }
  Strings functions = {"Tanh"};
  if (cell == Cell::Gru) {
    params.linear_before_reset = reader.flag("linear_before_reset", false);
    functions = {"Sigmoid", "Tanh"};
  } else if (cell == Cell::Lstm) {
    params.input_forget = reader.flag("input_forget", false);
    functions = {"Sigmoid", "Tanh", "Tanh"};
  }
  params.functions = read_gate_functions(reader, functions, params.directions());
  return params;
}

RecurrentSizes::RecurrentSizes(const RecurrentParams& params, const Shape& sequence, std::int64_t size)
    : steps(sequence[params.batch_first ? 1 : 0]),
      batch(sequence[params.batch_first ? 0 : 1]),
      size(size),
      width(checked_multiply(params.gates(), size)) {}

void require_shape(const Tensor& tensor, const Shape& shape, std::string_view name) {
  if (tensor.defined() && tensor.shape() != shape)
    fail(name, " must have shape ", shape, ", but has ", tensor.shape());
}

std::vector<Shape> recurrent_shapes(const RecurrentParams& params, const RecurrentSizes& sizes, Inputs inputs,
                                    std::size_t output_count) {
  const auto [steps, batch, size, width] = sizes;
  const std::int64_t directions = params.directions();
  const Shape state = params.batch_first ? Shape{batch, directions, size} : Shape{directions, batch, size};
  require_shape(inputs[kLengths], {batch}, "sequence_lens");
  require_shape(inputs[kInitialHidden], state, "initial_h");
  require_shape(inputs[kInitialCell], state, "initial_c");
  require_shape(inputs[kPeepholes], {directions, 3 * size}, "P");

  std::vector<Shape> shapes(output_count, state);
  shapes[0] =
      params.batch_first ? Shape{batch, steps, directions, size} : Shape{steps, directions, batch, size};
  return shapes;
}

}  // namespace blocq

#include "ops/control/body.h"

#include "base/checkpoint.h"
#include "base/rethrow.h"
#include "ops/control/captures.h"
#include "ops/interpreter.h"
#include "ops/support/checks.h"

namespace blocq {

Body::Body(OpReader& reader, std::string name)
    : name_(std::move(name)),
      graph_(reader.required<Subgraph>(name_)),
      captures_(reader.integer(kCapturesAttribute, 0)) {}

std::size_t Body::own_inputs(std::size_t inputs) const {
  if (captures_ > inputs) fail("it has ", inputs, " inputs, but its ", name_, " captures ", captures_);
  return inputs - captures_;
}

std::vector<DType> Body::result_types(std::vector<DType> arguments, InputTypes node_inputs) const {
  for (const DType type : node_inputs.subspan(own_inputs(node_inputs.size()))) arguments.push_back(type);
  if (arguments != graph_->types_of(graph_->inputs)) fail("its inputs do not match those of its ", name_);
  return graph_->types_of(graph_->outputs);
}

std::vector<Tensor> Body::with_captures(std::vector<Tensor> arguments, Inputs node_inputs) const {
  arguments.insert(arguments.end(), node_inputs.end() - static_cast<std::ptrdiff_t>(captures_),
                   node_inputs.end());
  return arguments;
}

std::vector<Tensor> Body::run(std::vector<Tensor> arguments, Inputs node_inputs, BodyRunner runner) const {
  checkpoint();
  try {
    return runner(*graph_, with_captures(std::move(arguments), node_inputs));
  } catch (const Error&) {
    rethrow_in(str("in its ", name_));
  }
}

std::optional<Shape> Body::unseen_shape(std::size_t output, std::vector<Tensor> inputs) const {
  if (const auto& declared = graph_->declared_outputs[output].shape) {
    Shape shape;
    for (const Dim& dim : *declared) shape.push_back(dim.known() ? dim.size : 0);
    return shape;
  }
  for (Tensor& input : inputs) input = placeholder(input.type(), input.shape());
  try {
    const Tensor result = foresee_outputs(*graph_, inputs)[output];
    return result.defined() ? std::optional(result.shape()) : std::nullopt;
  } catch (const Cancelled&) {
    throw;
  } catch (const Error&) {
    // The body never runs, so it is no error if its inputs do not fit it.
    return std::nullopt;
  }
}

Tensor Body::empty_stack(std::size_t output, std::int64_t axis, std::vector<Tensor> inputs) const {
  const DType type = graph_->type_of(graph_->outputs[output]);
  std::optional<Shape> shape = unseen_shape(output, std::move(inputs));
  if (!shape) return {type, {0}};
  shape->insert(shape->begin() + normalize_axis(axis, std::ssize(*shape) + 1), 0);
  return {type, *shape};
}

}  // namespace blocq

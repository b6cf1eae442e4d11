#include "ops/attention/heads_first.h"

#include "ir/traits.h"
#include "ops/fused/spec.h"
#include "ops/support/checks.h"
#include "ops/support/copy.h"

namespace blocq {
namespace {

std::unique_ptr<Op> read_heads_first(OpReader& reader) {
  return std::make_unique<HeadsFirst>(reader.required<std::int64_t>("heads"));
}

const OpRegistration kRegistration = {fused_definition("HeadsFirst", 1, 2, read_heads_first)};

}  // namespace

HeadsFirst::HeadsFirst(std::int64_t heads) : Op(fused_spec("HeadsFirst", {{"heads", heads}})), heads_(heads) {
  if (heads < 1) fail("it has ", heads, " heads");
}

std::vector<DType> HeadsFirst::result_types(InputTypes inputs) const {
  require_type(common_type(inputs), DType::Float32);
  return {DType::Float32};
}

std::vector<Shape> HeadsFirst::result_shapes(Inputs inputs) const {
  const Shape& shape = inputs[0].shape();
  if (shape.size() == 4) return {shape};
  if (shape.size() != 3 || shape[2] % heads_ != 0)
    fail("K or V of shape ", shape, " cannot be cut into ", heads_, " heads");
  if (inputs.has(1) && inputs[1].shape() != Shape{shape[2]})
    fail("its share of the bias has shape ", inputs[1].shape(), ", but K or V has ", shape);
  return {{shape[0], heads_, shape[1], shape[2] / heads_}};
}

ShapeFacts HeadsFirst::result_facts(const InputFacts& /*inputs*/, std::size_t /*output*/) const {
  return ShapeFacts::of_rank(4);
}

void HeadsFirst::run(Inputs inputs, Outputs outputs) const {
  if (inputs[0].rank() == 4) return copy_elements(inputs[0], outputs[0]);
  const Tensor biased = inputs.has(1) ? make_op("Add")->evaluate(inputs)[0] : inputs[0];
  const Shape& shape = outputs[0].shape();
  transpose_into(biased.reshaped({shape[0], shape[2], shape[1], shape[3]}), Ints{0, 2, 1, 3}, outputs[0]);
}

}  // namespace blocq

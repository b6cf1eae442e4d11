#include "ops/fused/pointwise.h"

#include "ir/traits.h"
#include "ops/fused/apply_epilogue.h"
#include "ops/fused/spec.h"
#include "ops/support/checks.h"

namespace blocq {
namespace {

OpSpec spec_of(const PointwiseParams& params) {
  Attributes attributes;
  write_quantization(attributes, "input_", params.input);
  params.epilogue.write(attributes);
  return fused_spec("FusedPointwise", std::move(attributes));
}

std::unique_ptr<Op> read_pointwise(OpReader& reader) {
  return std::make_unique<FusedPointwise>(
      PointwiseParams{read_quantization(reader, "input_"), Epilogue::read(reader)});
}

const OpRegistration kRegistration = {fused_definition("FusedPointwise", 1, kVariadic, read_pointwise)};

}  // namespace

FusedPointwise::FusedPointwise(PointwiseParams params) : Op(spec_of(params)), params_(std::move(params)) {}

std::vector<DType> FusedPointwise::result_types(InputTypes inputs) const {
  require_type(inputs[0], stored_type(params_.input));
  check_operand_types(params_.epilogue, inputs, 1);
  return {params_.epilogue.result_type()};
}

std::vector<Shape> FusedPointwise::result_shapes(Inputs inputs) const {
  return {shape_after(params_.epilogue, inputs[0].shape(), inputs, 1)};
}

ShapeFacts FusedPointwise::result_facts(const InputFacts& inputs, std::size_t /*output*/) const {
  return inputs.broadcast_from(1, inputs[0]);
}

void FusedPointwise::run(Inputs inputs, Outputs outputs) const {
  apply_epilogue(params_.epilogue, inputs[0], params_.input, inputs, 1, outputs[0]);
}

}  // namespace blocq

#include "ops/fused/norm.h"

#include <algorithm>

#include "base/parallel.h"
#include "ir/traits.h"
#include "ops/fused/apply_epilogue.h"
#include "ops/fused/spec.h"
#include "ops/support/checks.h"
#include "simd/rows.h"

namespace blocq {
namespace {

OpSpec spec_of(const NormParams& params) {
  Attributes attributes;
  attributes.set("kind", std::string(params.kind == NormParams::Kind::Layer ? "layer" : "rms"));
  attributes.set("epsilon", params.epsilon);
  write_quantization(attributes, "input_", params.before.input);
  params.before.epilogue.write(attributes, "before_");
  params.epilogue.write(attributes);
  return fused_spec("FusedNorm", std::move(attributes));
}

std::unique_ptr<Op> read_norm(OpReader& reader) {
  return std::make_unique<FusedNorm>(
      NormParams{static_cast<NormParams::Kind>(reader.choice("kind", {"layer", "rms"})),
                 reader.required<float>("epsilon"),
                 {read_quantization(reader, "input_"), Epilogue::read(reader, "before_")},
                 Epilogue::read(reader)});
}

const OpRegistration kRegistration = {fused_definition("FusedNorm", 1, kVariadic, read_norm)};

}  // namespace

FusedNorm::FusedNorm(NormParams params) : Op(spec_of(params)), params_(std::move(params)) {
  if (params_.before.epilogue.output) fail("what it normalizes must be float32");
}

std::vector<DType> FusedNorm::result_types(InputTypes inputs) const {
  require_type(inputs[0], stored_type(params_.before.input));
  check_operand_types(params_.before.epilogue,
                      inputs.first(std::min(first_epilogue_operand(), inputs.size())), 1);
  check_operand_types(params_.epilogue, inputs, first_epilogue_operand());
  return {params_.epilogue.result_type()};
}

Shape FusedNorm::normalized_shape(Inputs inputs) const {
  Shape shape = shape_after(params_.before.epilogue, inputs[0].shape(), inputs, 1);
  if (shape.empty()) fail("the input has no axis to normalize");
  return shape;
}

std::vector<Shape> FusedNorm::result_shapes(Inputs inputs) const {
  return {shape_after(params_.epilogue, normalized_shape(inputs), inputs, first_epilogue_operand())};
}

ShapeFacts FusedNorm::result_facts(const InputFacts& inputs, std::size_t /*output*/) const {
  return inputs.broadcast_from(1, inputs[0].rank_only());
}

void FusedNorm::normalize(const float* input, float* output, std::int64_t count) const {
  if (params_.kind == NormParams::Kind::Rms) return simd::rms_norm(input, params_.epsilon, output, count);
  simd::layer_norm(input, nullptr, nullptr, params_.epsilon, output, count);
}

void FusedNorm::run(Inputs inputs, Outputs outputs) const {
  if (outputs[0].size() == 0) return;
  Tensor reals(DType::Float32, normalized_shape(inputs));
  apply_epilogue(params_.before.epilogue, inputs[0], params_.before.input, inputs, 1, reals);
  const std::int64_t length = reals.shape().back();
  parallel_for(reals.size() / length, (1 << 14) / length, [&](std::int64_t begin, std::int64_t end) {
    for (float* row = reals.data<float>() + begin * length; begin < end; ++begin, row += length)
      normalize(row, row, length);
  });
  apply_epilogue(params_.epilogue, reals, std::nullopt, inputs, first_epilogue_operand(), outputs[0]);
}

}  // namespace blocq

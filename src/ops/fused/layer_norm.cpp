#include "ops/fused/layer_norm.h"

#include "base/dtype.h"
#include "ir/traits.h"
#include "ops/fused/spec.h"
#include "ops/support/checks.h"
#include "ops/support/shapes.h"

namespace blocq {
namespace {

enum Input : std::uint8_t { kData, kScale, kBias };

std::unique_ptr<Op> read_layer_norm(OpReader& reader) {
  return std::make_unique<FusedLayerNorm>(reader.required<float>("epsilon"));
}

const OpRegistration kRegistration = {fused_definition("FusedLayerNorm", 2, 3, read_layer_norm)};

}  // namespace

FusedLayerNorm::FusedLayerNorm(float epsilon)
    : Op(fused_spec("FusedLayerNorm", {{"epsilon", epsilon}})),
      norm_(make_op("LayerNormalization", {{"axis", -1}, {"epsilon", epsilon}})) {}

std::vector<DType> FusedLayerNorm::result_types(InputTypes inputs) const {
  require_type(common_type(inputs), DType::Float32, "each input");
  return {DType::Float32};
}

std::vector<Shape> FusedLayerNorm::result_shapes(Inputs inputs) const {
  const Shape& scale = inputs[kScale].shape();
  require_rank(inputs[kScale], 1, "the scale");
  if (inputs[kData].rank() == 0) fail("the input has no axis to normalize");
  if (inputs.has(kBias) && inputs[kBias].shape() != scale)
    fail("the bias ", inputs[kBias].shape(), " does not have the scale's shape ", scale);
  return {broadcast_shapes(inputs[kData].shape(), scale)};
}

Traits FusedLayerNorm::traits() const { return {.in_regions = InRegions::AsItIs, .keeps_rank = true}; }

void FusedLayerNorm::run(Inputs inputs, Outputs outputs) const {
  if (inputs[kData].shape() == outputs[0].shape()) return norm_->run(inputs, outputs);
  const Tensor normalized = norm_->evaluate(std::vector{inputs[kData], make_scalar(1.0F)})[0];
  const std::int64_t width = inputs[kScale].size();
  for (std::int64_t i = 0; i < outputs[0].size(); ++i) {
    const float bias = inputs.has(kBias) ? inputs[kBias].data<float>()[i % width] : 0;
    outputs[0].data<float>()[i] =
        normalized.data<float>()[i / width] * inputs[kScale].data<float>()[i % width] + bias;
  }
}

}  // namespace blocq

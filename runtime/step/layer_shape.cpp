#include "runtime/step/layer_shape.h"

namespace blocq {

LayerShape LayerShape::of(const StepRequest& request) {
  const Contraction& op = contraction_of(request);
  const Shape& data = request.inputs[kData].shape;
  const Shape& weight = op.weight_shape(request.inputs[kWeight].shape);
  const auto* conv = dynamic_cast<const FusedConv*>(&op);
  if (!conv) return {.batch = element_count(data) / weight[1], .inputs = weight[1], .outputs = weight[0]};
  return {Volume(conv->geometry(data, weight)), data[0], conv->params().groups, data[1], weight[0]};
}

bool has_constant_weight(const StepRequest& request) {
  const auto known = [&](std::size_t input) {
    return !request.inputs[input].present() || request.inputs[input].constant.defined();
  };
  return request.weight != nullptr && known(kWeightScale) && known(kWeightZeroPoint) && known(kBias);
}

}  // namespace blocq

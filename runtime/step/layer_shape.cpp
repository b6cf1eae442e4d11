#include "runtime/step/layer_shape.h"

#include <algorithm>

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
  const auto known_if_many = [&](std::size_t input) {
    return !is_per_channel(request.inputs[input]) || known(input);
  };
  return request.weight != nullptr && known(kWeightScale) && known(kWeightZeroPoint) && known(kBias) &&
         known_if_many(kDataScale) && known_if_many(kDataZeroPoint);
}

bool varies_only_by_column(const Op& op, const Operand& operand, const Shape& result) {
  if (!operand.constant.defined() && operand.type != DType::Float32) return false;
  // The last axis of a product with a vector is not one of columns.
  if (dynamic_cast<const FusedMatMul*>(&op)) return false;
  const bool conv = dynamic_cast<const FusedConv*>(&op) != nullptr;
  const Shape& shape = operand.shape;
  const std::size_t from_end = conv ? result.size() - 1 : 1;
  if (shape.size() > result.size()) return false;
  const std::int64_t count = element_count(shape);
  return count == 1 || (shape.size() >= from_end && shape[shape.size() - from_end] == count &&
                        result[result.size() - from_end] == count);
}

bool has_zero_point(const Operand& zero_point) {
  if (!zero_point.constant.defined()) return zero_point.present();
  return std::ranges::any_of(zero_point.constant.elements<std::uint8_t>(),
                             [](auto byte) { return byte != 0; });
}

std::int32_t zero_point_at(const void* data, DType type, std::int64_t index) {
  if (!data) return 0;
  return type == DType::Int8 ? std::int32_t{static_cast<const std::int8_t*>(data)[index]}
                             : std::int32_t{static_cast<const std::uint8_t*>(data)[index]};
}

}  // namespace blocq

#include "runtime/kernels/layer/layer.h"

#include <algorithm>

#include "partition/weight_transforms.h"

namespace blocq::own {

Layer::Layer(const StepRequest& request, const Microkernel& micro, std::string_view method)
    : request(request), op(dynamic_cast<const Contraction&>(*request.op)), micro(micro), method(method) {
  const Shape& data = request.inputs[kData].shape;
  const Shape& weight = op.weight_shape(request.inputs[kWeight].shape);
  outputs = weight[0];
  if (const auto* conv = dynamic_cast<const FusedConv*>(&op)) {
    volume = Volume(conv->geometry(data, weight));
    batch = data[0];
    groups = conv->params().groups;
    inputs = data[1];
  } else {
    inputs = weight[1];
    batch = element_count(data) / inputs;
  }
}

std::int32_t Layer::weight_zero_point(std::int64_t output) const {
  const Tensor& zero_point = weight_zero_point();
  return zero_point.defined() ? zero_point.data<std::int8_t>()[zero_point.size() == 1 ? 0 : output] : 0;
}

Tensor Layer::centred_weight() const {
  return widen_weight(op.logical_weight(stored_weight()), weight_zero_point())
      .reshaped({outputs, group_inputs(), volume.taps()});
}

std::string Layer::blocked_layout(std::string blocks) const {
  return own::blocked_layout(op.weight_shape(stored_weight().shape()).size(), std::move(blocks));
}

bool fits_int8(const Tensor& centred) {
  return std::ranges::all_of(centred.elements<std::int16_t>(),
                             [](int weight) { return weight >= INT8_MIN && weight <= INT8_MAX; });
}

std::string blocked_layout(std::size_t weight_rank, std::string blocks) {
  if (weight_rank > 2) return str('O', conv_axes(weight_rank - 2).substr(2), 'I', blocks);
  std::ranges::replace(blocks, 'o', 'n');
  std::ranges::replace(blocks, 'i', 'c');
  return str(kDenseAxes, blocks);
}

}  // namespace blocq::own

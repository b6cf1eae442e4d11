#include "runtime/kernels/layer/layer.h"

#include <algorithm>

#include "base/parallel.h"

namespace blocq::own {
namespace {

constexpr std::int64_t kWeightsWorthAThread = 1 << 16;

std::int32_t zero_point_of(const Tensor& zero_points, std::int64_t output) {
  return zero_points.defined() ? zero_points.data<std::int8_t>()[zero_points.size() == 1 ? 0 : output] : 0;
}

void centre(const std::int8_t* __restrict weights, std::int32_t zero_point, std::int16_t* __restrict centred,
            std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) centred[i] = static_cast<std::int16_t>(weights[i] - zero_point);
}

/// Calls `visit(output, the index of its first weight, their number)`.
void for_each_filter(const Tensor& weight,
                     FunctionRef<void(std::int64_t, std::int64_t, std::int64_t)> visit) {
  const std::int64_t length = weight.size() / weight.shape()[0];
  parallel_for(weight.shape()[0], kWeightsWorthAThread / length, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t output = begin; output < end; ++output) visit(output, output * length, length);
  });
}

}  // namespace

Layer::Layer(const StepRequest& request, const Microkernel& micro, std::string_view method)
    : LayerShape(of(request)), request(request), op(contraction_of(request)), micro(micro), method(method) {}

std::int32_t Layer::weight_zero_point(std::int64_t output) const {
  return zero_point_of(weight_zero_point(), output);
}

Tensor Layer::centred_weight() const {
  const Tensor logical = weight().logical();
  Tensor centred(DType::Int16, {outputs, group_inputs(), volume.taps()});
  for_each_filter(logical, [&](std::int64_t output, std::int64_t first, std::int64_t count) {
    centre(logical.data<std::int8_t>() + first, weight_zero_point(output),
           centred.data<std::int16_t>() + first, count);
  });
  return centred;
}

void Layer::hand_over(FilterReader read) const {
  weight().hand_over([read = std::move(read), shape = op.weight_shape(request.inputs[kWeight].shape),
                      zero_points = weight_zero_point()] {
    Tensor logical(DType::Int8, shape);
    for_each_filter(logical, [&](std::int64_t output, std::int64_t first, std::int64_t /*count*/) {
      read(output, zero_point_of(zero_points, output), logical.data<std::int8_t>() + first);
    });
    return logical;
  });
}

std::string Layer::blocked_layout(std::string blocks) const {
  return own::blocked_layout(op.weight_shape(request.inputs[kWeight].shape).size(), std::move(blocks));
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

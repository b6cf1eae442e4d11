#include "ops/support/channels.h"

#include <algorithm>

#include "base/dtype.h"
#include "base/parallel.h"
#include "ops/support/grain.h"
#include "ops/support/shapes.h"

namespace blocq {
namespace {

/// One value per channel. If the tensor has fewer elements, each is repeated for an equal run of channels.
template <class Real>
std::vector<Real> per_channel(const Tensor& tensor, std::int64_t channels, Real otherwise) {
  std::vector<Real> values(channels, otherwise);
  for (std::int64_t i = 0; tensor.defined() && i < channels; ++i) {
    values[i] = static_cast<Real>(number_at(tensor, i / (channels / tensor.size())));
  }
  return values;
}

template <class Sum, class Real>
void scale_as(const Sum* sums, AxisView view, const Tensor& data_scale, const Tensor& weight_scale,
              const Tensor& bias, Real* reals) {
  std::vector<Real> scales = per_channel<Real>(weight_scale, view.size, 1);
  std::ranges::transform(scales, per_channel<Real>(data_scale, view.size, 1), scales.begin(),
                         std::multiplies());
  const std::vector<Real> offsets = per_channel<Real>(bias, view.size, 0);
  const std::int64_t length = view.inner == 1 ? view.size : view.inner;
  parallel_for(view.outer * view.size * view.inner / length, grain_for(length),
               [&](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t line = begin; line < end; ++line) {
                   const Sum* from = sums + line * length;
                   Real* to = reals + line * length;
                   const Real scale = scales[line % view.size];
                   const Real offset = offsets[line % view.size];
                   if (view.inner == 1) {
                     for (std::int64_t i = 0; i < length; ++i)
                       to[i] = static_cast<Real>(from[i]) * scales[i] + offsets[i];
                   } else {
                     for (std::int64_t i = 0; i < length; ++i)
                       to[i] = static_cast<Real>(from[i]) * scale + offset;
                   }
                 }
               });
}

}  // namespace

void require_per_channel(const Tensor& tensor, std::int64_t channels, std::string_view what) {
  if (tensor.defined() && tensor.size() != 1 && tensor.size() != channels) {
    fail(what, " must have one element, or one for each of ", channels, " output channels, but its shape is ",
         tensor.shape());
  }
}

void require_bias(const Tensor& bias, std::int64_t channels) {
  if (bias.defined() && bias.size() != channels) {
    fail("the bias must have one element for each of ", channels, " output channels, but its shape is ",
         bias.shape());
  }
}

void scale_channels(const Tensor& sums, std::int64_t axis, const Tensor& data_scale,
                    const Tensor& weight_scale, const Tensor& bias, Tensor& reals) {
  const bool in_place = sums.data() == reals.data();
  if (sums.size() == 0 || (in_place && !data_scale.defined() && !weight_scale.defined() && !bias.defined()))
    return;
  const AxisView view = sums.rank() == 0 ? AxisView{1, 1, 1} : view_around(sums.shape(), axis);
  if (sums.type() == DType::Int32) {
    scale_as(sums.data<std::int32_t>(), view, data_scale, weight_scale, bias, reals.data<float>());
  } else if (sums.type() == DType::Float64) {
    scale_as(sums.data<double>(), view, data_scale, weight_scale, bias, reals.data<double>());
  } else {
    scale_as(sums.data<float>(), view, data_scale, weight_scale, bias, reals.data<float>());
  }
}

}  // namespace blocq

#pragma once

#include "ir/op.h"

// What convolutions and matrix products do per output channel.
namespace blocq {

/// Checks a scale or zero point, if it is there, for having one element or one per channel.
void require_per_channel(const Tensor& tensor, std::int64_t channels, std::string_view what);
/// Checks a bias, if it is there, for having one element per channel.
void require_bias(const Tensor& bias, std::int64_t channels);

/// reals = sums * (data_scale * weight_scale) + bias. The scales and the bias may vary along `axis`, and may
/// be left out. `reals` is float32 or float64. `sums` is int32, or has the type of `reals` and may then be
/// the same tensor.
void scale_channels(const Tensor& sums, std::int64_t axis, const Tensor& data_scale,
                    const Tensor& weight_scale, const Tensor& bias, Tensor& reals);

}  // namespace blocq

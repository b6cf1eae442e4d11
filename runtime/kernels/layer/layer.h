#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "runtime/micro/microkernel.h"
#include "runtime/step/layer_shape.h"
#include "runtime/step/packed_weight.h"

namespace blocq::own {

/// A legalized conv or dense, uint8 data by int8 weights, while its step is chosen and built.
struct Layer : LayerShape {
  Layer(const StepRequest& request, const Microkernel& micro, std::string_view method);

  const StepRequest& request;
  const Contraction& op;
  const Microkernel& micro;
  /// Driver::method.
  std::string_view method;

  bool has_data_zero_point() const { return request.inputs[kDataZeroPoint].present(); }
  PackedWeight& weight() const { return *request.weight; }
  const Tensor& weight_zero_point() const { return request.inputs[kWeightZeroPoint].constant; }
  std::int32_t weight_zero_point(std::int64_t output) const;
  /// [outputs, inputs of a group, taps] as int16, with the zero points subtracted.
  Tensor centred_weight() const;
  /// The weight's layout string with the output channel outermost, the input channel innermost, and then
  /// `blocks` written for a conv, such as "16o4i".
  std::string blocked_layout(std::string blocks) const;

  /// A form of the weight, derived once for all plans.
  template <class T, class Make>
  std::shared_ptr<const T> derived(const std::string& form, const Make& make) const {
    return weight().form<T>(weight_zero_point(), str("own ", groups, ' ', form), make);
  }

  /// Writes one output's weights as the model has them, [inputs of a group, taps], given its zero point.
  using FilterReader = std::function<void(std::int64_t output, std::int32_t zero_point, std::int8_t* filter)>;
  /// Lets the weight drop its stored tensor, which `read` can rebuild from a form that it keeps alive.
  void hand_over(FilterReader read) const;
};

/// The portable loops around a microkernel that make it a kernel for some layers. Its functions mean the same
/// as those of Candidate.
struct Driver {
  /// Such as "winograd4x4".
  std::string method;
  std::function<std::optional<double>(const Layer&, double to_beat)> cycles;
  std::function<std::unique_ptr<Step>(const Layer&)> make_step;
  /// Empty unless its form of the weight serves data of any size.
  std::function<void(const Layer&)> pack;
};

inline std::string kernel_name(std::string_view method, const Microkernel& micro) {
  return str("blocq:", method, ':', micro.name);
}

/// Whether every element of a Layer::centred_weight() fits int8.
bool fits_int8(const Tensor& centred);

/// Layer::blocked_layout() for a weight of this rank; 2 is dense.
std::string blocked_layout(std::size_t weight_rank, std::string blocks);

}  // namespace blocq::own

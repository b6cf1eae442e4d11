#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "ops/fused/contraction.h"
#include "runtime/micro/microkernel.h"
#include "runtime/step/step.h"
#include "runtime/step/volume.h"
#include "runtime/step/weight_store.h"

namespace blocq::own {

/// The sizes of a conv, or of a dense layer seen as a conv over a batch of single pixels.
struct LayerShape {
  Volume volume;
  std::int64_t batch = 1;
  std::int64_t groups = 1;
  /// Of all groups.
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;

  std::int64_t group_inputs() const { return inputs / groups; }
  std::int64_t group_outputs() const { return outputs / groups; }
  bool is_depthwise() const { return groups > 1 && groups == inputs && groups == outputs; }
  std::int64_t rows() const { return batch * volume.output_pixels(); }
};

/// A legalized conv or dense, uint8 data by int8 weights, while its step is chosen and built.
struct Layer : LayerShape {
  Layer(const StepRequest& request, const Microkernel& micro, std::string_view method);

  const StepRequest& request;
  const Contraction& op;
  const Microkernel& micro;
  /// Driver::method.
  std::string_view method;

  bool has_data_zero_point() const { return request.inputs[kDataZeroPoint].present(); }
  const Tensor& stored_weight() const { return request.inputs[kWeight].constant; }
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
    return request.weights->get<T>({&stored_weight(), &weight_zero_point()}, str("own ", groups, ' ', form),
                                   make);
  }
};

/// The portable loops around a microkernel that make it a kernel for some layers. Its functions are
/// Candidate's.
struct Driver {
  /// Such as "winograd4x4".
  std::string method;
  std::function<std::optional<double>(const Layer&, double to_beat)> cycles;
  std::function<std::unique_ptr<Step>(const Layer&)> make_step;
};

inline std::string kernel_name(std::string_view method, const Microkernel& micro) {
  return str("blocq:", method, ':', micro.name);
}

/// Whether all of a Layer::centred_weight() does.
bool fits_int8(const Tensor& centred);

/// Layer::blocked_layout() for a weight of this rank; 2 is dense.
std::string blocked_layout(std::size_t weight_rank, std::string blocks);

}  // namespace blocq::own

#pragma once

#include <cstdint>
#include <string>

#include "ops/fused/contraction.h"
#include "runtime/kernels/volume.h"
#include "runtime/step.h"
#include "runtime/weight_store.h"
#include "runtime/x86/vector_set.h"

namespace blocq::x86 {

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
  std::int64_t rows() const { return batch * volume.output_pixels(); }
};

/// A legalized conv or dense, uint8 data by int8 weights, while its step is chosen and built.
struct Layer : LayerShape {
  Layer(const StepRequest& request, const Contraction& op, VectorSet set);

  const StepRequest& request;
  const Contraction& op;
  VectorSet set;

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
    return request.weights->get<T>({&stored_weight(), &weight_zero_point()}, str("x86 ", groups, ' ', form),
                                   make);
  }
};

/// Whether all of a Layer::centred_weight() does.
bool fits_int8(const Tensor& centred);

/// Layer::blocked_layout() for a weight of this rank; 2 is dense.
std::string blocked_layout(std::size_t weight_rank, std::string blocks);

}  // namespace blocq::x86

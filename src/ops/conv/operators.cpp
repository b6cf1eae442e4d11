// Conv and ConvTranspose.

#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/conv/kernel.h"
#include "ops/support/cast.h"
#include "ops/support/channels.h"
#include "ops/support/checks.h"
#include "ops/support/shapes.h"

namespace blocq {
namespace {

class Conv final : public Op {
 public:
  explicit Conv(OpReader& reader) : conv_(Convolution::read(reader, reader.type() == "ConvTranspose")) {}

  bool is_contraction() const override { return true; }
  std::int64_t macs(Inputs inputs) const override {
    return conv_.macs(inputs[0].shape(), weight_shape(inputs[1]));
  }

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_floating(common_type(inputs));
    return {inputs[0]};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    Shape shape = conv_.result_shape(inputs[0].shape(), weight_shape(inputs[1]));
    require_bias(inputs[2], shape[1]);
    return {shape};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    run_in_float(computing_type(inputs[0].type()), inputs, outputs, [&](Inputs in, Outputs out) {
      conv_.run(in[0], {}, weight_of(in[1]), weight_shape(in[1]), out[0]);
      scale_channels(out[0], 1, {}, {}, in[2], out[0]);
    });
  }

  ShapeFacts result_facts(const InputFacts& inputs, std::size_t /*output*/) const override {
    return inputs[1].rank_only();
  }

 private:
  /// ConvTranspose stores its weight as [input channels, output channels per group, spatial axes].
  Shape weight_shape(const Tensor& weight) const {
    const Shape& stored = weight.shape();
    if (!conv_.transposed) return stored;
    const Shape kernel = spatial_shape(stored, "the weight");
    if (conv_.groups < 1 || stored[0] % conv_.groups != 0) {
      fail("the weight's ", stored[0], " input channels cannot be split into ", conv_.groups, " groups");
    }
    return image_shape(checked_multiply(stored[1], conv_.groups), stored[0] / conv_.groups, kernel);
  }

  Weight weight_of(const Tensor& stored) const {
    Weight weight{stored};
    if (!conv_.transposed) return weight;
    const std::int64_t group_inputs = stored.shape()[0] / conv_.groups;
    const std::int64_t group_outputs = stored.shape()[1];
    const std::int64_t taps = size_between(stored.shape(), 2, stored.rank());
    for (std::int64_t channel = 0; channel < group_outputs * conv_.groups; ++channel) {
      weight.channel_offsets.push_back(
          (channel / group_outputs * group_inputs * group_outputs + channel % group_outputs) * taps);
    }
    for (std::int64_t index = 0; index < group_inputs * taps; ++index) {
      weight.depth_offsets.push_back(index / taps * group_outputs * taps + index % taps);
    }
    return weight;
  }

  Convolution conv_;
};

const OpRegistration kRegistration = {
    {"Conv", 2, 3, construct<Conv>},
    {"ConvTranspose", 2, 3, construct<Conv>},
};

}  // namespace
}  // namespace blocq

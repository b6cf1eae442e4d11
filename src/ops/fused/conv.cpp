#include "ir/traits.h"
#include "ops/conv/kernel.h"
#include "ops/fused/contraction_parts.h"
#include "ops/fused/spec.h"

namespace blocq {
namespace {

Convolution convolution_of(const ConvParams& params) {
  return {params.window, params.groups, params.transposed};
}

OpSpec spec_of(const ConvParams& params) {
  Attributes attributes;
  params.window.write(attributes);
  if (params.groups != 1) attributes.set("group", params.groups);
  if (params.transposed) attributes.set("transposed", std::int64_t{1});
  write_common(params, attributes);
  return fused_spec("FusedConv", std::move(attributes));
}

std::unique_ptr<Op> read_conv(OpReader& reader) {
  const auto axes = [](std::size_t rank) { return conv_axes(std::max<std::size_t>(rank, 2) - 2); };
  Convolution conv = Convolution::read(reader, reader.flag("transposed", false));
  return std::make_unique<FusedConv>(
      ConvParams{read_common(reader, axes), std::move(conv.window), conv.groups, conv.transposed});
}

const OpRegistration kRegistration = {fused_definition("FusedConv", 2, kVariadic, read_conv)};

}  // namespace

FusedConv::FusedConv(ConvParams params) : Contraction(spec_of(params)), params_(std::move(params)) {}

OpPtr FusedConv::with(ContractionParams common) const {
  return std::make_shared<FusedConv>(
      ConvParams{std::move(common), params_.window, params_.groups, params_.transposed});
}

Geometry FusedConv::geometry(const Shape& data, const Shape& weight) const {
  return convolution_of(params_).geometry(data, weight);
}

std::vector<Shape> FusedConv::result_shapes(Inputs inputs) const {
  const Shape& data = inputs[kData].shape();
  if (data.size() > 5) fail("the input must have 1 to 3 spatial axes, but its shape is ", data);
  const Shape sums = convolution_of(params_).result_shape(data, checked_weight_shape(*this, inputs));
  return {checked_result_shape(*this, inputs, sums, sums[1])};
}

ShapeFacts FusedConv::result_facts(const InputFacts& inputs, std::size_t /*output*/) const {
  return inputs.broadcast_from(kFirstEpilogueOperand, inputs[kWeight].rank_only());
}

std::int64_t FusedConv::macs(Inputs inputs) const {
  return convolution_of(params_).macs(inputs[kData].shape(), weight_shape(inputs[kWeight].shape()));
}

void FusedConv::run(Inputs inputs, Outputs outputs) const {
  const Convolution conv = convolution_of(params_);
  const Shape& weight = weight_shape(inputs[kWeight].shape());
  const auto compute = [&](Tensor& sums) {
    conv.run(inputs[kData], inputs[kDataZeroPoint], weight_of(*this, inputs), weight, sums);
  };
  run_contraction(*this, inputs, conv.result_shape(inputs[kData].shape(), weight), 1, compute, outputs[0]);
}

}  // namespace blocq

#include "ops/fused/contraction_parts.h"

#include "base/dtype.h"
#include "ops/fused/apply_epilogue.h"
#include "ops/fused/depth.h"
#include "ops/support/channels.h"
#include "ops/support/checks.h"

namespace blocq {

void write_common(const ContractionParams& params, Attributes& attributes) {
  if (params.packing) {
    attributes.set("weight_layout", params.packing->layout.text());
    attributes.set("weight_shape", params.packing->logical_shape);
  }
  if (params.integer_result) attributes.set("integer_result", std::int64_t{1});
  params.epilogue.write(attributes);
}

ContractionParams read_common(OpReader& reader, FunctionRef<std::string(std::size_t)> weight_axes) {
  ContractionParams params{.epilogue = Epilogue::read(reader),
                           .integer_result = reader.flag("integer_result", false)};
  if (const auto* text = reader.find<std::string>("weight_layout")) {
    const Shape& shape = reader.required<Ints>("weight_shape");
    params.packing = Packing{Layout::parse(*text, weight_axes(shape.size())), shape};
    params.packing->layout.stored_shape(shape);  // Refuses a shape that the layout cannot hold.
  }
  return params;
}

const Shape& checked_weight_shape(const Contraction& op, Inputs inputs) {
  const Shape& stored = inputs[kWeight].shape();
  if (const std::optional<Packing>& packing = op.common().packing) {
    const Shape expected = packing->layout.stored_shape(packing->logical_shape);
    if (stored != expected) {
      fail("a weight of shape ", packing->logical_shape, " in layout ", packing->layout.text(),
           " is stored as ", expected, ", not ", stored);
    }
  }
  return op.weight_shape(stored);
}

Shape checked_result_shape(const Contraction& op, Inputs inputs, Shape sums, std::int64_t channels) {
  const auto* conv = dynamic_cast<const FusedConv*>(&op);
  const bool channelwise =
      conv && !conv->params().transposed && conv->params().groups == inputs[kData].shape()[1];
  const auto check_data_parameter = [&](ContractionInput input, std::string_view what) {
    if (inputs.has(input) && !(channelwise && inputs[input].shape() == Shape{conv->params().groups}))
      require_one_element(inputs[input], what);
  };
  check_data_parameter(kDataScale, "the data's scale");
  check_data_parameter(kDataZeroPoint, "the data's zero point");
  require_per_channel(inputs[kWeightScale], channels, "the weight's scale");
  require_per_channel(inputs[kWeightZeroPoint], channels, "the weight's zero point");
  require_bias(inputs[kBias], channels);
  return shape_after(op.common().epilogue, std::move(sums), inputs, kFirstEpilogueOperand);
}

Weight weight_of(const Contraction& op, Inputs inputs) {
  Weight weight{inputs[kWeight], inputs[kWeightZeroPoint]};
  const std::optional<Packing>& packing = op.common().packing;
  if (!packing) return weight;
  const Shape& shape = packing->logical_shape;
  weight.channel_offsets = packing->layout.offsets(shape, 0);
  weight.depth_offsets = {0};
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    const Ints inner = packing->layout.offsets(shape, axis);
    Ints combined;
    for (const std::int64_t outer : weight.depth_offsets) {
      for (const std::int64_t offset : inner) combined.push_back(outer + offset);
    }
    weight.depth_offsets = std::move(combined);
  }
  return weight;
}

void run_contraction(const Contraction& op, Inputs inputs, const Shape& shape, std::int64_t channel_axis,
                     FunctionRef<void(Tensor&)> compute, Tensor& output) {
  if (op.common().integer_result) {
    compute(output);
    return;
  }
  const bool in_place = output.type() == DType::Float32 && output.shape() == shape;
  Tensor reals = in_place ? output : Tensor(DType::Float32, shape);
  const Tensor& data = inputs[kData];
  const bool in_int32 = is_8bit(data.type()) && !needs_wide_sums(op, data.type(), data.shape());
  Tensor sums = in_int32 ? Tensor(DType::Int32, shape) : reals;
  compute(sums);
  scale_channels(sums, channel_axis, inputs[kDataScale], inputs[kWeightScale], inputs[kBias], reals);
  apply_epilogue(op.common().epilogue, reals, std::nullopt, inputs, kFirstEpilogueOperand, output);
}

}  // namespace blocq

#include "ir/traits.h"
#include "ops/fused/contraction_parts.h"
#include "ops/fused/depth.h"
#include "ops/fused/spec.h"
#include "ops/matmul/batched_product.h"
#include "ops/support/cast.h"

namespace blocq {
namespace {

OpSpec spec_of(const ContractionParams& params) {
  Attributes attributes;
  write_common(params, attributes);
  return fused_spec("FusedMatMul", std::move(attributes));
}

std::unique_ptr<Op> read_matmul(OpReader& reader) {
  const auto axes = [](std::size_t /*rank*/) { return std::string(kDenseAxes); };
  return std::make_unique<FusedMatMul>(read_common(reader, axes));
}

const OpRegistration kRegistration = {fused_definition("FusedMatMul", 2, kVariadic, read_matmul)};

BatchedProduct product_of(Inputs inputs) { return {inputs[kData].shape(), inputs[kWeight].shape()}; }

/// The values less their zero points, in float64, where sums of any depth are exact. There is one zero point,
/// or one for each index of the last axis.
Tensor centred(const Tensor& stored, const Tensor& zero_point) {
  Tensor values = cast(stored, DType::Float64);
  const Ints zero_points = zero_points_of(zero_point);
  for (std::int64_t i = 0; i < values.size(); ++i)
    values.data<double>()[i] -= static_cast<double>(zero_points[i % std::ssize(zero_points)]);
  return values;
}

}  // namespace

FusedMatMul::FusedMatMul(ContractionParams params)
    : Contraction(spec_of(params)), params_(std::move(params)) {
  if (params_.packing) fail("the second operand of a matmul cannot be packed");
}

OpPtr FusedMatMul::with(ContractionParams common) const {
  return std::make_shared<FusedMatMul>(std::move(common));
}

std::vector<Shape> FusedMatMul::result_shapes(Inputs inputs) const {
  const BatchedProduct product = product_of(inputs);
  return {checked_result_shape(*this, inputs, product.result, product.columns)};
}

ShapeFacts FusedMatMul::result_facts(const InputFacts& inputs, std::size_t /*output*/) const {
  return inputs.broadcast_from(kFirstEpilogueOperand, ShapeFacts::of_matmul(inputs[kData], inputs[kWeight]));
}

std::int64_t FusedMatMul::macs(Inputs inputs) const { return product_of(inputs).macs(); }

void FusedMatMul::run(Inputs inputs, Outputs outputs) const {
  const BatchedProduct product = product_of(inputs);
  Tensor zero_points = inputs[kWeightZeroPoint];
  if (zero_points.defined()) zero_points = zero_points.reshaped({zero_points.size()});
  const auto compute = [&](Tensor& sums) {
    if (!needs_wide_sums(*this, inputs[kData].type(), inputs[kData].shape())) {
      product.run(inputs[kData], inputs[kDataZeroPoint], inputs[kWeight], zero_points, sums);
      return;
    }
    Tensor wide(DType::Float64, product.result);
    product.run(centred(inputs[kData], inputs[kDataZeroPoint]), {}, centred(inputs[kWeight], zero_points), {},
                wide);
    cast_into(wide, sums);
  };
  run_contraction(*this, inputs, product.result, -1, compute, outputs[0]);
}

}  // namespace blocq

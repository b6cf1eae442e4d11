#include "ops/fused/contraction.h"

#include "base/dtype.h"
#include "ops/fused/apply_epilogue.h"
#include "ops/support/checks.h"

namespace blocq {
namespace {

/// An input that may be left out, and must be unless `allowed`.
void check_optional(InputTypes inputs, ContractionInput index, bool allowed, DType expected,
                    std::string_view what) {
  if (type_at(inputs, index) == DType::Undefined) return;
  if (!allowed) fail(what, " must be left out of this form of the operator");
  require_type(inputs[index], expected, what);
}

}  // namespace

Tensor Contraction::logical_weight(const Tensor& stored) const {
  const std::optional<Packing>& packing = common().packing;
  return packing ? crop(unpack(stored, *packing), packing->logical_shape) : stored;
}

std::vector<DType> Contraction::result_types(InputTypes inputs) const {
  const ContractionParams& params = common();
  const DType data = type_at(inputs, kData);
  const DType weight = type_at(inputs, kWeight);
  const bool quantized = is_8bit(data) && is_8bit(weight);
  if (!quantized && (params.integer_result || data != DType::Float32 || weight != DType::Float32)) {
    fail("it cannot multiply ", data, " data by a ", weight, " weight");
  }
  if (params.integer_result && !params.epilogue.empty()) fail("an integer result cannot have an epilogue");
  const bool scaled = quantized && !params.integer_result;
  check_optional(inputs, kDataScale, scaled, DType::Float32, "the data's scale");
  check_optional(inputs, kDataZeroPoint, quantized, data, "the data's zero point");
  check_optional(inputs, kWeightScale, scaled, DType::Float32, "the weight's scale");
  check_optional(inputs, kWeightZeroPoint, quantized, weight, "the weight's zero point");
  check_optional(inputs, kBias, !params.integer_result, DType::Float32, "the bias");
  check_operand_types(params.epilogue, inputs, kFirstEpilogueOperand);
  return std::vector<DType>(spec().output_count,
                            params.integer_result ? DType::Int32 : params.epilogue.result_type());
}

Shape dense_sums_shape(Shape data, const Shape& weight) {
  if (data.empty() || weight.size() != 2 || data.back() != weight[1]) {
    fail("cannot multiply data of shape ", data, " by a weight of shape ", weight);
  }
  data.back() = weight[0];
  return data;
}

}  // namespace blocq

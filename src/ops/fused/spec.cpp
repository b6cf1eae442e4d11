#include "ops/fused/spec.h"

#include <cmath>

namespace blocq {
namespace {

constexpr int kFusedOpset = 1;

}  // namespace

OpSpec fused_spec(std::string type, Attributes attributes, std::size_t output_count) {
  return {std::string(kBlocqDomain), std::move(type), kFusedOpset, std::move(attributes), output_count};
}

OpDefinition fused_definition(std::string_view type, std::size_t min_inputs, std::size_t max_inputs,
                              std::unique_ptr<Op> (*make)(OpReader&), std::size_t max_outputs) {
  const auto checked_make = [make](OpReader& reader) {
    if (reader.opset() != kFusedOpset) {
      fail("it is of opset ", reader.opset(), ", but this version of Blocq knows only opset ", kFusedOpset);
    }
    return make(reader);
  };
  return {type, min_inputs, max_inputs, checked_make, max_outputs, kBlocqDomain};
}

void write_quantization(Attributes& attributes, const std::string& prefix,
                        const std::optional<Quantization>& quantization) {
  if (!quantization) return;
  attributes.set(prefix + "type", std::string(to_string(quantization->type)));
  attributes.set(prefix + "scale", quantization->scale);
  attributes.set(prefix + "zero_point", std::int64_t{quantization->zero_point});
}

std::optional<Quantization> read_quantization(OpReader& reader, const std::string& prefix) {
  if (!reader.find<std::string>(prefix + "type")) return std::nullopt;
  Quantization quantization;
  quantization.type = reader.choice(prefix + "type", {"uint8", "int8"}) == 0 ? DType::UInt8 : DType::Int8;
  quantization.scale = reader.required<float>(prefix + "scale");
  if (!std::isnormal(quantization.scale) || quantization.scale < 0) {
    fail("attribute '", prefix, "scale' is ", quantization.scale, ", but must be positive and finite");
  }
  const std::int64_t zero_point = reader.required<std::int64_t>(prefix + "zero_point");
  if (zero_point < quantization.lowest() || zero_point > quantization.highest()) {
    fail("attribute '", prefix, "zero_point' is ", zero_point, ", which is outside ", quantization.type);
  }
  quantization.zero_point = static_cast<std::int32_t>(zero_point);
  return quantization;
}

}  // namespace blocq

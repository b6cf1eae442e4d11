#include "ops/random/dropout.h"

#include <cmath>

#include "base/dtype.h"
#include "ops/fused/spec.h"
#include "ops/random/generator.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/copy.h"

namespace blocq {
namespace {

constexpr std::string_view kType = "TrainingDropout";

std::optional<std::uint32_t> read_seed(OpReader& reader) {
  const auto* seed = reader.find<std::int64_t>("seed");
  return seed ? std::optional(static_cast<std::uint32_t>(*seed)) : std::nullopt;
}

/// 53 random bits in [0, 1), made as NumPy makes them. ONNX's tests expect the masks that this gives.
double draw_unit(std::mt19937& engine) {
  const std::uint64_t high = engine() >> 5;
  const std::uint64_t low = engine() >> 6;
  return static_cast<double>(high << 26 | low) * 0x1p-53;
}

class TrainingDropout final : public DrawsFrom<std::mt19937> {
 public:
  explicit TrainingDropout(OpReader& reader) : DrawsFrom(read_seed(reader)) {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_floating(inputs[0]);
    if (type_at(inputs, 1) != DType::Undefined) require_floating(inputs[1], "the ratio");
    require_type(type_at(inputs, 2), DType::Bool, "the training mode");
    return {inputs[0], DType::Bool};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    if (inputs.has(1)) require_one_element(inputs[1], "the ratio");
    require_one_element(inputs[2], "the training mode");
    return Op::result_shapes(inputs);
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const double ratio = number_at(inputs[2]) == 0 ? 0 : inputs.has(1) ? number_at(inputs[1]) : 0.5;
    if (std::isnan(ratio) || ratio < 0 || ratio >= 1)
      fail("the ratio is ", ratio, ", but must be at least 0 and below 1");
    if (ratio == 0) {
      constexpr bool kKept = true;
      if (outputs.size() > 1) fill(outputs[1], &kKept);
      return copy_elements(inputs[0], outputs[0]);
    }
    run_in_float(DType::Float64, inputs, outputs, [&](Inputs in, Outputs out) {
      draw([&](std::mt19937& engine) {
        for (std::int64_t i = 0; i < in[0].size(); ++i) {
          const bool kept = draw_unit(engine) >= ratio;
          out[0].data<double>()[i] = kept ? in[0].data<double>()[i] / (1 - ratio) : 0;
          if (out.size() > 1) out[1].data<bool>()[i] = kept;
        }
      });
    });
  }

  ShapeFacts result_facts(const InputFacts& inputs, std::size_t /*output*/) const override {
    return inputs[0];
  }
};

const OpRegistration kRegistration = {fused_definition(kType, 1, 3, construct<TrainingDropout>, 2)};

}  // namespace

OpSpec training_dropout_spec(const OpSpec& dropout) {
  return fused_spec(std::string(kType), dropout.attributes, dropout.output_count);
}

bool is_training_dropout(const Op& op) { return dynamic_cast<const TrainingDropout*>(&op) != nullptr; }

}  // namespace blocq

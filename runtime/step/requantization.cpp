#include "runtime/step/requantization.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "base/dtype.h"
#include "runtime/step/layer_shape.h"

namespace blocq {
namespace {

constexpr double kLargestFloat = std::numeric_limits<float>::max();

double largest_magnitude(const Operand& operand, double if_left_out) {
  if (!operand.present()) return if_left_out;
  if (!operand.constant.defined()) return kLargestFloat;
  float largest = 0;
  for (const float value : operand.constant.elements<float>()) largest = std::max(largest, std::abs(value));
  return largest;
}

/// Matches an epilogue that is a quantization, perhaps after a residual and a clip.
std::optional<Requantization> match(const Epilogue& epilogue) {
  if (!epilogue.output) return std::nullopt;
  const Quantization& output = *epilogue.output;
  Requantization result{output, 1 / output.scale, lowest_step(output), highest_step(output)};
  std::span<const EpilogueStep> steps = epilogue.steps;

  if (const auto* clip = steps.empty() ? nullptr : std::get_if<Activation>(&steps.back())) {
    if (clip->kind != Activation::Kind::Clip || !(clip->alpha <= clip->beta)) return std::nullopt;
    const float lowest = std::clamp(clip->alpha / output.scale, result.lowest, result.highest);
    result.highest = std::clamp(clip->beta / output.scale, result.lowest, result.highest);
    result.clamps_low = lowest > result.lowest;
    result.lowest = lowest;
    steps = steps.first(steps.size() - 1);
  }
  if (steps.empty()) return result;

  if (steps.size() != 2) return std::nullopt;
  const auto* rounding = std::get_if<RoundTrip>(&steps.front());
  const auto* add = std::get_if<Combine>(&steps.back());
  if (!rounding || !add || add->kind != Combine::Kind::Add || !add->operand ||
      add->operand->type != DType::UInt8) {
    return std::nullopt;
  }
  const Quantization& inner = rounding->quantization;
  result.has_residual = true;
  result.multiplier = 1 / inner.scale;
  result.inner_lowest = lowest_step(inner);
  result.inner_highest = highest_step(inner);
  result.inner_multiplier = inner.scale / output.scale;
  result.residual_multiplier = add->operand->scale / output.scale;
  result.residual_offset = -static_cast<float>(add->operand->zero_point) * result.residual_multiplier;
  // Folding the zero point into an offset loses accuracy in proportion to the multiplier.
  constexpr float kLargestMultiplier = 64;
  if (std::max(result.inner_multiplier, result.residual_multiplier) > kLargestMultiplier) return std::nullopt;
  return result;
}

/// Whether a contraction's scales and bias stay finite when each is multiplied by `multiplier` beforehand. If
/// not, their sum could have the wrong sign, or none. A value that comes at run time may be any finite one.
bool can_fold(const StepRequest& request, float multiplier) {
  const double scale =
      largest_magnitude(request.inputs[kDataScale], 1) * largest_magnitude(request.inputs[kWeightScale], 1);
  // Half the range leaves a margin for float rounding.
  return multiplier == 1 ||
         std::max(scale, largest_magnitude(request.inputs[kBias], 0)) * multiplier <= kLargestFloat / 2;
}

/// Matches a quantization with a scale for each column, perhaps after a clip that saturating does anyway.
std::optional<Requantization> match_with_divisors(const StepRequest& request, const Epilogue& epilogue) {
  const std::vector<EpilogueStep>& steps = epilogue.steps;
  const auto* division = steps.empty() ? nullptr : std::get_if<Combine>(&steps.back());
  if (!division || division->kind != Combine::Kind::Div || division->operand || steps.size() > 2 ||
      !epilogue.output || epilogue.output->scale != 1) {
    return std::nullopt;
  }
  const auto* clip = std::get_if<Activation>(&steps.front());
  if (steps.size() == 2 && (!clip || clip->kind != Activation::Kind::Clip)) return std::nullopt;
  const Operand& divisors = request.inputs[kFirstEpilogueOperand];
  if (!is_column_constant(*request.op, divisors, request.outputs[0].shape)) return std::nullopt;

  const Quantization& output = *epilogue.output;
  const auto folds = [&](float divisor) {
    return std::isnormal(divisor) && divisor > 0 &&
           (!clip || (std::nearbyint(clip->alpha / divisor) <= lowest_step(output) &&
                      std::nearbyint(clip->beta / divisor) >= highest_step(output)));
  };
  const std::span<const float> values = divisors.constant.elements<float>();
  if (!std::ranges::all_of(values, folds) || !can_fold(request, 1 / std::ranges::min(values)))
    return std::nullopt;
  // The weight's scale is divided before the data's multiplies it.
  if (largest_magnitude(request.inputs[kWeightScale], 1) / std::ranges::min(values) > kLargestFloat / 2)
    return std::nullopt;
  return Requantization{.output = output,
                        .lowest = lowest_step(output),
                        .highest = highest_step(output),
                        .has_column_divisors = true};
}

}  // namespace

std::optional<Requantization> Requantization::of(const StepRequest& request) {
  if (!is_8bit(request.inputs[kData].type)) return std::nullopt;
  const Epilogue& epilogue = contraction_of(request).common().epilogue;
  const auto matched = match(epilogue);
  if (!matched) return match_with_divisors(request, epilogue);
  if (matched->has_residual &&
      is_column_constant(*request.op, request.inputs[kFirstEpilogueOperand], request.outputs[0].shape)) {
    return std::nullopt;
  }
  return can_fold(request, matched->multiplier) ? matched : std::nullopt;
}

}  // namespace blocq

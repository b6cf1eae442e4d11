#include "runtime/dnnl/conv/post_ops.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/dnnl/conv/convolution.h"
#include "runtime/step/requantization.h"

namespace blocq::onednn {
namespace {

using Algorithm = dnnl::algorithm;
using Kind = Activation::Kind;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
/// An epilogue step makes up to four post-ops, of the 32 that oneDNN allows.
constexpr std::size_t kMaxSteps = 7;

const Activation* activation_of(const EpilogueStep& step, Kind kind) {
  const auto* activation = std::get_if<Activation>(&step);
  return activation && activation->kind == kind ? activation : nullptr;
}

/// Turns epilogue steps into post-ops. The running value is real / `unit_`, and stays in the unit of the last
/// quantization until a step needs another, so that two rescalings in a row become one post-op.
class ChainBuilder {
 public:
  explicit ChainBuilder(const Shape& result) : result_(result) {}

  void operator()(const Activation& activation) {
    const float alpha = activation.alpha;
    const float beta = activation.beta;
    if (activation.kind == Kind::Clip) return clip(alpha / unit_, beta / unit_);
    if (activation.kind == Kind::LeakyRelu) return append(Algorithm::eltwise_relu, alpha);
    rescale(1);
    switch (activation.kind) {
      case Kind::Tanh:
        return append(Algorithm::eltwise_tanh);
      case Kind::Sigmoid:
        return append(Algorithm::eltwise_logistic);
      case Kind::Gelu:
        return append(Algorithm::eltwise_gelu_erf);
      case Kind::GeluTanh:
        return append(Algorithm::eltwise_gelu_tanh);
      case Kind::Swish:
        return append(Algorithm::eltwise_swish, alpha);
      case Kind::HardSigmoid:
        return append(Algorithm::eltwise_hardsigmoid, alpha, beta);
      case Kind::HardSwish:
        return append(Algorithm::eltwise_hardswish, alpha, beta);
      case Kind::Mish:
        return append(Algorithm::eltwise_mish);
      default:
        return append(Algorithm::eltwise_linear, alpha, beta);
    }
  }

  void operator()(const RoundTrip& trip) {
    const Quantization& to = trip.quantization;
    rescale(to.scale);
    append(Algorithm::eltwise_round);
    clip(lowest_step(to), highest_step(to));
  }

  void operator()(const Combine& combine) {
    const Quantization stored = combine.operand.value_or(Quantization{DType::Float32, 1, 0});
    const bool add = combine.kind == Combine::Kind::Add;
    rescale(add ? stored.scale : 1, static_cast<float>(-stored.zero_point));
    const Descriptor operand = activation_descriptor(result_, stored.type);
    ops_.operands.emplace_back(DNNL_ARG_ATTR_MULTIPLE_POST_OP(ops_.chain.len()) | DNNL_ARG_SRC_1, operand);
    ops_.chain.append_binary(add ? Algorithm::binary_add : Algorithm::binary_mul, operand);
    unit_ = stored.scale;
  }

  PostOps finish(const std::optional<Quantization>& output) {
    if (!output) {
      rescale(1);
    } else if (output->zero_point % 2 == 0) {
      rescale(output->scale, static_cast<float>(output->zero_point));
    } else {
      // The store rounds last, which would send ties to the wrong side of an odd zero point.
      rescale(output->scale);
      append(Algorithm::eltwise_round);
      rescale(output->scale, static_cast<float>(output->zero_point));
    }
    return ops_;
  }

 private:
  void append(Algorithm algorithm, float alpha = 0, float beta = 0) {
    ops_.chain.append_eltwise(algorithm, alpha, beta);
  }

  void rescale(float unit, float offset = 0) {
    if (unit != unit_ || offset != 0) append(Algorithm::eltwise_linear, unit_ / unit, offset);
    unit_ = unit;
  }

  void clip(float lowest, float highest) {
    if (lowest == 0 && highest == kInfinity) return append(Algorithm::eltwise_relu);
    // Crossed bounds give the upper one in ONNX, and are refused by oneDNN.
    append(Algorithm::eltwise_clip, std::min(lowest, highest), highest);
  }

  const Shape& result_;
  float unit_ = 1;
  PostOps ops_;
};

/// Whether the last step is a clip that saturating the output does anyway.
bool ends_in_needless_clip(const Epilogue& epilogue) {
  const Activation* clip =
      epilogue.steps.empty() ? nullptr : activation_of(epilogue.steps.back(), Kind::Clip);
  if (!clip || !epilogue.output) return false;
  const Quantization& to = *epilogue.output;
  return std::nearbyint(clip->alpha / to.scale) <= lowest_step(to) &&
         std::nearbyint(clip->beta / to.scale) >= highest_step(to);
}

bool is_moderate(const Quantization& quantization) {
  return quantization.scale > 0x1p-40F && quantization.scale < 0x1p40F;
}

bool fits(const EpilogueStep& step, bool float_result) {
  if (const auto* trip = std::get_if<RoundTrip>(&step)) return is_moderate(trip->quantization);
  if (const auto* activation = std::get_if<Activation>(&step))
    return !std::isnan(activation->alpha) && !std::isnan(activation->beta);
  const auto& combine = std::get<Combine>(step);
  if (combine.kind != Combine::Kind::Add && combine.kind != Combine::Kind::Mul) return false;
  if (!combine.operand) return true;
  // The operand's zero point is subtracted from the running value instead. That loses low bits, which only a
  // float result would show.
  const bool takes_zero_point = combine.kind == Combine::Kind::Add && !float_result;
  return is_moderate(*combine.operand) && (combine.operand->zero_point == 0 || takes_zero_point);
}

}  // namespace

bool fits_post_ops(const Epilogue& epilogue) {
  return epilogue.steps.size() <= kMaxSteps && (!epilogue.output || is_moderate(*epilogue.output)) &&
         std::ranges::all_of(epilogue.steps, [&](const auto& step) { return fits(step, !epilogue.output); });
}

PostOps make_post_ops(const Epilogue& epilogue, const Shape& result) {
  ChainBuilder builder(result);
  const std::size_t steps = epilogue.steps.size() - (ends_in_needless_clip(epilogue) ? 1 : 0);
  for (std::size_t i = 0; i < steps; ++i) std::visit(builder, epilogue.steps[i]);
  return builder.finish(epilogue.output);
}

}  // namespace blocq::onednn

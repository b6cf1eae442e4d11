#include "simd/activation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/activation.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace blocq::simd::HWY_NAMESPACE {
namespace {

void activate_array(const Activation& activation, const float* input, float* output, std::int64_t count) {
  const Vector alpha = splat(activation.alpha);
  const Vector beta = splat(activation.beta);
  const auto apply = [=](auto function) HWY_ATTR { transform(input, output, count, function); };
  switch (activation.kind) {
    using enum Activation::Kind;
    case Clip:
      return apply([=](Vector x) HWY_ATTR { return clip(x, alpha, beta); });
    case Linear:
      return apply([=](Vector x) HWY_ATTR { return alpha * x + beta; });
    case LeakyRelu:
      return apply([=](Vector x) HWY_ATTR { return hn::IfThenElse(x < splat(0), alpha * x, x); });
    case Tanh:
      return apply([](Vector x) HWY_ATTR { return tanh(x); });
    case Sigmoid:
      return apply([](Vector x) HWY_ATTR { return sigmoid(x); });
    case Gelu:
      return apply([](Vector x) HWY_ATTR { return gelu(x); });
    case GeluTanh:
      return apply([](Vector x) HWY_ATTR { return gelu_tanh(x); });
    case Swish:
      if (activation.alpha == 1) return apply([](Vector x) HWY_ATTR { return swish(x); });
      return apply([=](Vector x) HWY_ATTR { return gated(x, sigmoid(alpha * x)); });
    case HardSigmoid:
      return apply([=](Vector x) HWY_ATTR { return hard_sigmoid(x, alpha, beta); });
    case HardSwish:
      return apply([=](Vector x) HWY_ATTR { return hard_swish(x, alpha, beta); });
    case Mish:
      return apply([](Vector x) HWY_ATTR { return mish(x); });
  }
}

}  // namespace
}  // namespace blocq::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace blocq::simd {

HWY_EXPORT(activate_array);

void activate(const Activation& activation, const float* input, float* output, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(activate_array)(activation, input, output, count);
}

}  // namespace blocq::simd
#endif

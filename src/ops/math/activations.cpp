// The activation functions of neural networks.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/math/binary_kernels.h"
#include "ops/math/unary.h"
#include "ops/support/checks.h"
#include "ops/support/copy.h"
#include "ops/support/numbers.h"

namespace blocq {
namespace {

using Kind = Activation::Kind;

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
/// x * gate, but 0 if the gate is 0, even for an infinite x.
double gated(double x, double gate) { return gate == 0 ? 0 : x * gate; }

double relu(double x, double /*alpha*/, double /*beta*/) { return x < 0 ? 0 : x; }
double leaky_relu(double x, double alpha, double /*beta*/) { return x < 0 ? alpha * x : x; }
double thresholded_relu(double x, double alpha, double /*beta*/) { return x > alpha ? x : 0; }
double sigmoid(double x, double /*alpha*/, double /*beta*/) { return logistic(x); }
double swish(double x, double alpha, double /*beta*/) { return gated(x, logistic(alpha * x)); }
double hard_sigmoid(double x, double alpha, double beta) { return std::clamp(alpha * x + beta, 0.0, 1.0); }
double hard_swish(double x, double /*alpha*/, double beta) {
  return gated(x, hard_sigmoid(x, 1.0 / 6, beta));
}
double softplus(double x, double /*alpha*/, double /*beta*/) {
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}
double softsign(double x, double /*alpha*/, double /*beta*/) {
  return std::isinf(x) ? std::copysign(1, x) : x / (1 + std::abs(x));
}
double mish(double x, double alpha, double beta) { return gated(x, std::tanh(softplus(x, alpha, beta))); }
double elu(double x, double alpha, double /*beta*/) { return x < 0 ? alpha * std::expm1(x) : x; }
double celu(double x, double alpha, double /*beta*/) { return x < 0 ? alpha * std::expm1(x / alpha) : x; }
double selu(double x, double alpha, double gamma) { return gamma * elu(x, alpha, 0); }
double gelu(double x, double /*alpha*/, double /*beta*/) {
  return gated(x, std::erfc(-x / std::numbers::sqrt2) / 2);
}
double gelu_tanh(double x, double /*alpha*/, double /*beta*/) {
  return gated(x, logistic(2 * std::sqrt(2 / std::numbers::pi) * x * (1 + 0.044715 * x * x)));
}
double shrink(double x, double threshold, double bias) {
  if (x < -threshold) return x + bias;
  return x > threshold ? x - bias : 0;
}

simd::Elu elu_form(float alpha, float /*beta*/) { return {.depth = alpha}; }
simd::Elu celu_form(float alpha, float /*beta*/) { return {.depth = alpha, .rate = 1 / alpha}; }
simd::Elu selu_form(float alpha, float gamma) { return {.depth = alpha * gamma, .slope = gamma}; }

std::int64_t integer_relu(std::int64_t x, bool is_signed) { return is_signed && x < 0 ? 0 : x; }

/// `alpha_name` and `beta_name` are the attributes that replace the function's defaults.
OpDefinition activation(std::string_view type, const UnaryFunction& defaults,
                        std::string_view alpha_name = {}, std::string_view beta_name = {}) {
  return {type, 1, 1, [=](OpReader& reader) {
            UnaryFunction function = defaults;
            if (!alpha_name.empty()) function.alpha = reader.number(alpha_name, defaults.alpha);
            if (!beta_name.empty()) function.beta = reader.number(beta_name, defaults.beta);
            return make_unary(function);
          }};
}

std::unique_ptr<Op> make_gelu(OpReader& reader) {
  if (reader.choice("approximate", {"none", "tanh"}) == 0)
    return make_unary({.exact = gelu, .activation = Kind::Gelu});
  return make_unary({.exact = gelu_tanh, .activation = Kind::GeluTanh});
}

class Clip final : public Op {
 public:
  explicit Clip(OpReader& reader) {
    if (reader.opset() >= 11) return;
    if (const auto* low = reader.find<float>("min")) low_ = make_scalar(*low);
    if (const auto* high = reader.find<float>("max")) high_ = make_scalar(*high);
  }

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_numeric(inputs[0]);
    return {common_type(inputs)};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    if (inputs.has(1)) require_one_element(inputs[1], "min");
    if (inputs.has(2)) require_one_element(inputs[2], "max");
    return {inputs[0].shape()};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const Tensor& low = inputs.has(1) ? inputs[1] : low_;
    const Tensor& high = inputs.has(2) ? inputs[2] : high_;
    Tensor& output = outputs[0];
    const DType type = output.type();
    if (widened_type(type) == DType::Float32) {
      const Activation clip{Kind::Clip, bound(low, -HUGE_VALF), bound(high, HUGE_VALF)};
      return map_elements(inputs[0], output, {DType::Float32, DType::Float32},
                          [&](const void* x, void* y, std::int64_t count) {
                            simd::activate(clip, static_cast<const float*>(x), static_cast<float*>(y), count);
                          });
    }
    copy_elements(inputs[0], output);
    if (low.defined())
      map_pairs(output, low.reshaped({}), output, binary_kernel(BinaryFunction::Max, type, type));
    if (high.defined())
      map_pairs(output, high.reshaped({}), output, binary_kernel(BinaryFunction::Min, type, type));
  }

  Traits traits() const override {
    return {.elementwise = Elementwise::FirstInput, .in_regions = InRegions::IfFused};
  }

 private:
  static float bound(const Tensor& tensor, float otherwise) {
    return tensor.defined() ? static_cast<float>(number_at(tensor)) : otherwise;
  }

  Tensor low_;
  Tensor high_;
};

const OpRegistration kRegistration = {
    activation(
        "Relu",
        {.exact = relu, .activation = Kind::Clip, .integer = integer_relu, .alpha = 0, .beta = HUGE_VALF}),
    activation("LeakyRelu", {.exact = leaky_relu, .activation = Kind::LeakyRelu, .alpha = 0.01F}, "alpha"),
    activation("ThresholdedRelu", {thresholded_relu}, "alpha"),
    activation("Sigmoid", {.exact = sigmoid, .activation = Kind::Sigmoid}),
    activation("Swish", {.exact = swish, .activation = Kind::Swish}, "alpha"),
    activation("HardSigmoid",
               {.exact = hard_sigmoid, .activation = Kind::HardSigmoid, .alpha = 0.2F, .beta = 0.5F}, "alpha",
               "beta"),
    activation("HardSwish",
               {.exact = hard_swish, .activation = Kind::HardSwish, .alpha = 1.0F / 6, .beta = 0.5F}),
    activation("Softplus", {softplus, simd::Unary::Softplus}),
    activation("Softsign", {softsign}),
    activation("Mish", {.exact = mish, .activation = Kind::Mish}),
    activation("Elu", {.exact = elu, .elu = elu_form}, "alpha"),
    activation("Celu", {.exact = celu, .elu = celu_form}, "alpha"),
    activation("Selu", {.exact = selu, .elu = selu_form, .alpha = 1.67326319F, .beta = 1.05070102F}, "alpha",
               "gamma"),
    activation("Shrink", {.exact = shrink, .takes_integers = true, .alpha = 0.5F}, "lambd", "bias"),
    {"Gelu", 1, 1, make_gelu},
    {"Clip", 1, 3, construct<Clip>},
};

}  // namespace
}  // namespace blocq

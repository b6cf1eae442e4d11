#include "ops/recurrent/gate_function.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <optional>

#include "simd/activation.h"

namespace blocq {
namespace {

using Kind = GateFunction::Kind;

// A parameter is there if the function takes it, with the default of ONNX's operator of that name.
struct Definition {
  std::string_view name;
  Kind kind;
  std::optional<float> alpha;
  std::optional<float> beta;
};

constexpr auto kDefinitions = std::to_array<Definition>({
    {"Relu", Kind::Relu},
    {"Tanh", Kind::Tanh},
    {"Sigmoid", Kind::Sigmoid},
    {"Affine", Kind::Affine, 1, 0},
    {"LeakyRelu", Kind::LeakyRelu, 0.01F},
    {"ThresholdedRelu", Kind::ThresholdedRelu, 1},
    {"ScaledTanh", Kind::ScaledTanh, 1, 1},
    {"HardSigmoid", Kind::HardSigmoid, 0.2F, 0.5F},
    {"Elu", Kind::Elu, 1},
    {"Softsign", Kind::Softsign},
    {"Softplus", Kind::Softplus},
});

const Definition& definition_of(std::string_view name) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  for (const Definition& definition : kDefinitions) {
    if (std::ranges::equal(definition.name, name, {}, lower, lower)) return definition;
  }
  fail("activation ", quote(name), " is not supported");
}

double value_at(const GateFunction& function, double x) {
  const double alpha = function.alpha;
  const double beta = function.beta;
  switch (function.kind) {
    case Kind::Relu:
      return std::max(x, 0.0);
    case Kind::Tanh:
      return std::tanh(x);
    case Kind::Sigmoid:
      return 1 / (1 + std::exp(-x));
    case Kind::Affine:
      return alpha * x + beta;
    case Kind::LeakyRelu:
      return x < 0 ? alpha * x : x;
    case Kind::ThresholdedRelu:
      return x < alpha ? 0 : x;
    case Kind::ScaledTanh:
      return alpha * std::tanh(beta * x);
    case Kind::HardSigmoid:
      return std::clamp(alpha * x + beta, 0.0, 1.0);
    case Kind::Elu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case Kind::Softsign:
      return x / (1 + std::abs(x));
    default:
      return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
  }
}

}  // namespace

void GateFunction::apply(float* values, std::int64_t count) const {
  if (kind == Kind::Tanh || kind == Kind::Sigmoid) {
    simd::activate({kind == Kind::Tanh ? Activation::Kind::Tanh : Activation::Kind::Sigmoid}, values, values,
                   count);
  } else {
    for (std::int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(value_at(*this, values[i]));
  }
}

void GateFunction::apply(double* values, std::int64_t count) const {
  for (std::int64_t i = 0; i < count; ++i) values[i] = value_at(*this, values[i]);
}

std::vector<GateFunction> read_gate_functions(OpReader& reader, const Strings& defaults,
                                              std::int64_t directions) {
  const auto* names = reader.find<Strings>("activations");
  const std::size_t count = defaults.size() * directions;
  // RNN's schema has a default of two names, which exporters also write for one direction.
  if (names && names->size() != count && names->size() != 2 * defaults.size())
    fail("it needs ", count, " activations, but has ", names->size());

  // Each list of parameters is consumed in order by the functions that take one.
  const auto consumer = [&](std::string_view attribute) {
    return
        [list = reader.find<Floats>(attribute), next = std::size_t{0}](std::optional<float> initial) mutable {
          return initial && list && next < list->size() ? (*list)[next++] : initial.value_or(0);
        };
  };
  auto alpha = consumer("activation_alpha");
  auto beta = consumer("activation_beta");
  std::vector<GateFunction> functions;
  for (std::size_t i = 0; i < count; ++i) {
    const Definition& definition = definition_of(names ? (*names)[i] : defaults[i % defaults.size()]);
    functions.push_back({definition.kind, alpha(definition.alpha), beta(definition.beta)});
  }
  return functions;
}

}  // namespace blocq

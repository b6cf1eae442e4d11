#include "integration/contract.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/dtype.h"

namespace blocq::test {
namespace {

/// A few roundings to float32.
constexpr double kArithmetic = 4e-7;
/// Of a transcendental function.
constexpr double kApproximation = 2e-6;

/// A value that an element may have at some step, and how far float error may have moved it.
struct Candidate {
  double value;
  double error;
};
using Candidates = std::vector<Candidate>;

double activated(const Activation& activation, double x) {
  using enum Activation::Kind;
  const double alpha = activation.alpha;
  const double beta = activation.beta;
  switch (activation.kind) {
    case Clip:
      return std::min(std::max(x, alpha), beta);
    case Linear:
      return alpha * x + beta;
    case LeakyRelu:
      return x < 0 ? alpha * x : x;
    case Tanh:
      return std::tanh(x);
    case Sigmoid:
      return 1 / (1 + std::exp(-x));
    case Gelu:
      return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case GeluTanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Swish:
      return x / (1 + std::exp(-alpha * x));
    case HardSigmoid:
      return std::clamp(alpha * x + beta, 0.0, 1.0);
    case HardSwish:
      return x * std::clamp(alpha * x + beta, 0.0, 1.0);
    case Mish:
      return x * std::tanh(std::log1p(std::exp(x)));
  }
  return x;
}

class Reference {
 public:
  Reference(const Problem& problem, const Sums& sums)
      : problem_(problem), sums_(sums), epsilon_(problem.dyadic ? 0 : kArithmetic) {}

  /// Stored integers for an 8-bit result.
  Candidates at(std::int64_t index) const {
    if (problem_.common.integer_result) return {{sums_.values[index], 0}};
    const Epilogue& epilogue = problem_.common.epilogue;
    Candidates candidates = {scaled(index)};
    std::size_t operand = kFirstEpilogueOperand;
    for (const EpilogueStep& step : epilogue.steps) {
      if (const auto* activation = std::get_if<Activation>(&step)) {
        for (Candidate& candidate : candidates) activate(*activation, candidate);
      } else if (const auto* combine = std::get_if<Combine>(&step)) {
        const double other = parameter(operand++, index, 0);
        if (combine->kind == Combine::Kind::RoundThenAdd) candidates = rounded(candidates);
        for (Candidate& candidate : candidates) apply(*combine, other, candidate);
      } else {
        const Quantization& trip = std::get<RoundTrip>(step).quantization;
        candidates = quantized(candidates, trip);
        for (Candidate& candidate : candidates) {
          const double real = (candidate.value - trip.zero_point) * trip.scale;
          candidate = {real, std::abs(real) * epsilon_};
        }
      }
    }
    if (epilogue.output) candidates = quantized(candidates, *epilogue.output);
    for (Candidate& candidate : candidates) {
      if (epilogue.table) candidate.value = looked_up(*epilogue.table, candidate.value);
    }
    return candidates;
  }

 private:
  double parameter(std::size_t input, std::int64_t index, double otherwise) const {
    return problem_.input_at(input, sums_, index, otherwise);
  }

  Candidate scaled(std::int64_t index) const {
    const double product =
        sums_.values[index] * parameter(kDataScale, index, 1) * parameter(kWeightScale, index, 1);
    const double bias = parameter(kBias, index, 0);
    const double magnitude = problem_.quantized() ? std::abs(product) : 2 * sums_.magnitudes[index];
    return {product + bias, (magnitude + std::abs(bias)) * epsilon_};
  }

  void activate(const Activation& activation, Candidate& x) const {
    using enum Activation::Kind;
    const bool homogeneous = activation.kind == Clip || activation.kind == LeakyRelu;
    const double y = activated(activation, x.value);
    // No activation here is steeper than 1.5.
    x = {y,
         1.5 * x.error + (homogeneous ? std::abs(y) * epsilon_ : (1 + std::abs(x.value)) * kApproximation)};
  }

  void apply(const Combine& combine, double stored, Candidate& x) const {
    const double other =
        combine.operand ? (stored - combine.operand->zero_point) * combine.operand->scale : stored;
    if (combine.kind == Combine::Kind::Mul || combine.kind == Combine::Kind::Div) {
      const double factor = combine.kind == Combine::Kind::Mul ? other : 1 / other;
      x = {x.value * factor, (x.error + std::abs(x.value) * epsilon_) * std::abs(factor)};
      return;
    }
    // Kernels may multiply the stored value and the zero point by the scale separately.
    const double magnitude = combine.operand ? 255 * combine.operand->scale : std::abs(other);
    x = {x.value + other, x.error + (std::abs(x.value) + magnitude) * epsilon_};
  }

  static Candidates rounded(const Candidates& candidates) {
    Candidates result;
    for (const Candidate& x : candidates) {
      for (const double value : {x.value - x.error, x.value + x.error})
        result.push_back({std::nearbyint(value), 0});
    }
    return result;
  }

  Candidates quantized(const Candidates& candidates, const Quantization& to) const {
    Candidates result;
    for (const Candidate& x : candidates) {
      const double error = x.error / to.scale + 256 * epsilon_;
      for (const double steps : {x.value / to.scale - error, x.value / to.scale + error}) {
        const double stored =
            std::clamp<double>(std::nearbyint(steps) + to.zero_point, to.lowest(), to.highest());
        if (result.empty() || result.back().value != stored) result.push_back({stored, 0});
      }
    }
    return result;
  }

  static double looked_up(const LookupTable& table, double stored) {
    const std::uint8_t byte = table.bytes[static_cast<std::uint8_t>(static_cast<int>(stored))];
    return table.result_type == DType::Int8 ? static_cast<std::int8_t>(byte) : byte;
  }

  const Problem& problem_;
  const Sums& sums_;
  double epsilon_;
};

/// The elements of the outputs, with a merged dense's side by side again. Empty if a shape is wrong.
std::vector<double> joined(const Shape& shape, const std::vector<Tensor>& outputs) {
  std::vector<double> values;
  const std::int64_t rows = outputs.size() == 1 ? 1 : element_count(shape) / shape.back();
  for (std::int64_t row = 0; row < rows; ++row) {
    for (const Tensor& output : outputs) {
      Shape expected = shape;
      if (outputs.size() > 1) expected.back() = output.size() / rows;
      if (output.shape() != expected) return {};
      const std::int64_t width = output.size() / rows;
      for (std::int64_t i = 0; i < width; ++i) values.push_back(number_at(output, row * width + i));
    }
  }
  return values;
}

}  // namespace

std::string contract_violation(const Problem& problem, const Sums& sums, const std::vector<Tensor>& outputs) {
  const DType type = problem.common.integer_result ? DType::Int32 : problem.common.epilogue.result_type();
  const std::vector<double> actual = joined(sums.shape, outputs);
  if (actual.size() != sums.values.size() || outputs[0].type() != type)
    return str("expected ", type, sums.shape, " but got ", outputs[0].type(), outputs[0].shape());

  const Reference reference(problem, sums);
  for (std::int64_t i = 0; i < std::ssize(actual); ++i) {
    const Candidates candidates = reference.at(i);
    if (std::ranges::none_of(candidates,
                             [&](const Candidate& c) { return std::abs(actual[i] - c.value) <= c.error; })) {
      return str("element ", i, " of ", sums.shape, " is ", actual[i], ", not ", candidates[0].value, " +- ",
                 candidates[0].error, " (its sum is ", sums.values[i], ")");
    }
  }
  return {};
}

}  // namespace blocq::test

#include "integration/exact_bytes.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/dtype.h"
#include "runtime/step/requantization.h"
#include "runtime/step/step.h"

namespace blocq::test {
namespace {

int rounded_steps(float value, const Quantization& to, bool by_reciprocal) {
  const bool moderate = to.scale > 0x1p-60F && to.scale < 0x1p60F;
  const float steps = by_reciprocal && moderate ? value * (1 / to.scale) : value / to.scale;
  return static_cast<int>(std::nearbyint(std::clamp(steps, static_cast<float>(to.lowest() - to.zero_point),
                                                    static_cast<float>(to.highest() - to.zero_point))));
}

std::optional<Requantization> short_form(const Problem& problem, const Sums& sums) {
  StepRequest request{problem.op(), {}, {{problem.common.epilogue.result_type(), sums.shape}}};
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    const Tensor& input = problem.inputs[i];
    const bool constant = !problem.is_fed(i);
    request.inputs.push_back({input.type(), input.shape(), constant ? input : Tensor()});
  }
  return Requantization::of(request);
}

class ScalarEpilogue {
 public:
  ScalarEpilogue(const Problem& problem, const Sums& sums)
      : problem_(problem),
        epilogue_(problem.common.epilogue),
        sums_(sums),
        form_(short_form(problem, sums)) {}

  /// Up to the output's quantization.
  struct Real {
    float y;
    bool was_rounded = false;
  };

  Real real_at(std::int64_t index) const {
    Real real{scaled(index, 1)};
    float& y = real.y;
    std::size_t operand = kFirstEpilogueOperand;
    for (const EpilogueStep& step : epilogue_.steps) {
      if (const auto* activation = std::get_if<Activation>(&step)) {
        simd::activate(*activation, &y, &y, 1);
      } else if (const auto* trip = std::get_if<RoundTrip>(&step)) {
        y = static_cast<float>(rounded_steps(y, trip->quantization, !real.was_rounded)) *
            trip->quantization.scale;
        real.was_rounded = true;
      } else {
        y = combined(y, std::get<Combine>(step), parameter(operand++, index, 0));
      }
    }
    return real;
  }

  std::uint8_t byte_at(std::int64_t index, const Quantization& output) const {
    const Real real = form_ ? Real{} : real_at(index);
    const int steps = form_ ? requantized(index, *form_) : rounded_steps(real.y, output, !real.was_rounded);
    const auto byte = static_cast<std::uint8_t>(steps + output.zero_point);
    return epilogue_.table ? epilogue_.table->bytes[byte] : byte;
  }

 private:
  float parameter(std::size_t input, std::int64_t index, float otherwise) const {
    return static_cast<float>(problem_.input_at(input, sums_, index, otherwise));
  }

  static float combined(float y, const Combine& combine, float other) {
    if (combine.operand)
      other = (other - static_cast<float>(combine.operand->zero_point)) * combine.operand->scale;
    if (combine.kind == Combine::Kind::Mul) return y * other;
    if (combine.kind == Combine::Kind::Div) return y * (1 / other);
    return (combine.kind == Combine::Kind::RoundThenAdd ? std::nearbyint(y) : y) + other;
  }

  float scaled(std::int64_t index, float multiplier) const {
    const Tensor& data_scales = problem_.inputs[kDataScale];
    const bool per_channel = data_scales.defined() && data_scales.size() > 1;
    const float data_scale = parameter(kDataScale, index, 1);
    const float divisor =
        form_ && form_->has_column_divisors ? parameter(kFirstEpilogueOperand, index, 1) : 1;
    const float scale = parameter(kWeightScale, index, 1) * (per_channel ? data_scale : 1) / divisor;
    return std::fma(static_cast<float>(sums_.values[index]),
                    scale * (per_channel ? 1 : data_scale) * multiplier,
                    parameter(kBias, index, 0) / divisor * multiplier);
  }

  int requantized(std::int64_t index, const Requantization& form) const {
    float y = scaled(index, form.multiplier);
    if (form.has_residual) {
      const auto residual = static_cast<float>(number_at(problem_.inputs[kFirstEpilogueOperand], index));
      y = std::fma(std::nearbyint(std::clamp(y, form.inner_lowest, form.inner_highest)),
                   form.inner_multiplier, std::fma(residual, form.residual_multiplier, form.residual_offset));
    }
    return static_cast<int>(std::nearbyint(std::clamp(y, form.lowest, form.highest)));
  }

  const Problem& problem_;
  const Epilogue& epilogue_;
  const Sums& sums_;
  std::optional<Requantization> form_;
};

template <class T>
void append(std::vector<std::uint8_t>& bytes, T value) {
  std::ranges::copy(std::bit_cast<std::array<std::uint8_t, sizeof(T)>>(value), std::back_inserter(bytes));
}

}  // namespace

std::vector<std::uint8_t> exact_bytes(const Problem& problem, const Sums& sums) {
  const ScalarEpilogue epilogue(problem, sums);
  const std::optional<Quantization>& output = problem.common.epilogue.output;
  std::vector<std::uint8_t> bytes;
  for (std::int64_t i = 0; i < std::ssize(sums.values); ++i) {
    if (problem.common.integer_result) {
      append(bytes, static_cast<std::int32_t>(sums.values[i]));
    } else if (output) {
      append(bytes, epilogue.byte_at(i, *output));
    } else {
      append(bytes, epilogue.real_at(i).y);
    }
  }
  return bytes;
}

std::vector<std::uint8_t> bytes_of(const std::vector<Tensor>& outputs) {
  std::vector<std::uint8_t> bytes;
  const std::int64_t rows = outputs.size() == 1 ? 1 : outputs[0].size() / outputs[0].shape().back();
  for (std::int64_t row = 0; row < rows; ++row) {
    for (const Tensor& output : outputs) {
      const std::size_t width = output.byte_size() / rows;
      bytes.insert(bytes.end(), output.data<std::uint8_t>() + row * width,
                   output.data<std::uint8_t>() + (row + 1) * width);
    }
  }
  return bytes;
}

}  // namespace blocq::test

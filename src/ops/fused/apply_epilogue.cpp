#include "ops/fused/apply_epilogue.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "ops/fused/spec.h"
#include "ops/quantize/arithmetic.h"
#include "ops/support/checks.h"
#include "ops/support/copy.h"
#include "simd/elementwise.h"

namespace blocq {
namespace {

constexpr std::int64_t kChunk = 1024;

/// A tensor with one element for each of the output's.
struct Source {
  Source(const Tensor& tensor, const std::optional<Quantization>& how, const Tensor& output)
      : values(tensor), quantization(how) {
    if (tensor.size() == output.size()) return;
    values = Tensor(tensor.type(), output.shape());
    broadcast_into(tensor, values);
  }

  void read(Range range, float* reals) const {
    if (quantization) {
      dequantize_8bit(*quantization, values.data<std::uint8_t>() + range.begin, reals, range.size());
    } else {
      std::copy_n(values.data<float>() + range.begin, range.size(), reals);
    }
  }

  Tensor values;
  std::optional<Quantization> quantization;
};

void apply_steps(const Epilogue& epilogue, const Source* operand, Range range, float* reals) {
  const std::int64_t count = range.size();
  for (const EpilogueStep& step : epilogue.steps) {
    if (const auto* activation = std::get_if<Activation>(&step)) {
      simd::activate(*activation, reals, reals, count);
    } else if (const auto* round_trip = std::get_if<RoundTrip>(&step)) {
      std::array<std::uint8_t, kChunk> rounded;
      quantize_8bit(round_trip->quantization, reals, rounded.data(), count);
      dequantize_8bit(round_trip->quantization, rounded.data(), reals, count);
    } else {
      std::array<float, kChunk> others;
      (operand++)->read(range, others.data());
      const Combine::Kind kind = std::get<Combine>(step).kind;
      if (kind == Combine::Kind::RoundThenAdd)
        std::transform(reals, reals + count, reals, [](float real) { return std::nearbyint(real); });
      const simd::Binary function = kind == Combine::Kind::Mul   ? simd::Binary::Mul
                                    : kind == Combine::Kind::Div ? simd::Binary::Div
                                                                 : simd::Binary::Add;
      simd::binary(function, reals, 1, others.data(), 1, reals, count);
    }
  }
}

void store(const Epilogue& epilogue, const float* reals, Range range, Tensor& output) {
  if (!epilogue.output) {
    std::copy_n(reals, range.size(), output.data<float>() + range.begin);
    return;
  }
  const std::span bytes(output.data<std::uint8_t>() + range.begin, range.size());
  quantize_8bit(*epilogue.output, reals, bytes.data(), range.size());
  if (!epilogue.table) return;
  for (std::uint8_t& byte : bytes) byte = epilogue.table->bytes[byte];
}

}  // namespace

void check_operand_types(const Epilogue& epilogue, InputTypes inputs, std::size_t first_operand) {
  std::size_t next = first_operand;
  for (const EpilogueStep& step : epilogue.steps) {
    if (const auto* combine = std::get_if<Combine>(&step)) {
      require_type(type_at(inputs, next), stored_type(combine->operand), str("input ", next));
      ++next;
    }
  }
  if (inputs.size() > next) fail("it has ", inputs.size(), " inputs, but its epilogue calls for ", next);
}

Shape shape_after(const Epilogue& epilogue, Shape shape, Inputs inputs, std::size_t first_operand) {
  std::size_t next = first_operand;
  for (const EpilogueStep& step : epilogue.steps) {
    const auto* combine = std::get_if<Combine>(&step);
    if (!combine) continue;
    const Shape& operand = inputs[next++].shape();
    if (!combine->keeps_shape) {
      shape = broadcast_shapes(shape, operand);
    } else if (!broadcasts_to(operand, shape)) {
      fail("a scale, bias or zero point of shape ", operand, " does not broadcast to ", shape);
    }
  }
  return shape;
}

void apply_epilogue(const Epilogue& epilogue, const Tensor& data,
                    const std::optional<Quantization>& quantization, Inputs inputs, std::size_t first_operand,
                    Tensor& output) {
  if (epilogue.empty() && data.data() == output.data()) return;
  const Source source(data, quantization, output);
  std::vector<Source> operands;
  for (const EpilogueStep& step : epilogue.steps) {
    if (const auto* combine = std::get_if<Combine>(&step)) {
      operands.emplace_back(inputs[first_operand + operands.size()], combine->operand, output);
    }
  }
  parallel_for(output.size(), 8 * kChunk, [&](std::int64_t begin, std::int64_t end) {
    std::array<float, kChunk> reals;
    for (; begin < end; begin += kChunk) {
      const Range range{begin, std::min(begin + kChunk, end)};
      source.read(range, reals.data());
      apply_steps(epilogue, operands.data(), range, reals.data());
      store(epilogue, reals.data(), range, output);
    }
  });
}

}  // namespace blocq

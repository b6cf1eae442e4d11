#include "runtime/kernels/epilogue/program.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "runtime/kernels/epilogue/interpreter.h"
#include "runtime/kernels/epilogue/look_up.h"
#include "runtime/step/requantization.h"

namespace blocq {
namespace {

using Code = Instruction::Code;

bool is_power_of_two(float value) {
  int exponent = 0;
  return std::frexp(value, &exponent) == 0.5F;
}

}  // namespace

bool is_moderate_divisor(float divisor) {
  return std::abs(divisor) > 0x1p-60F && std::abs(divisor) < 0x1p60F;
}

EpilogueProgram::EpilogueProgram(const Epilogue& epilogue, FirstRounding first)
    : quantization_(epilogue.output), table_(epilogue.table) {
  bool by_reciprocal = first == FirstRounding::MultipliesByReciprocal;
  for (const EpilogueStep& step : epilogue.steps) {
    if (const auto* activation = std::get_if<Activation>(&step)) {
      add_activation(*activation);
    } else if (const auto* rounding = std::get_if<RoundTrip>(&step)) {
      add_division(rounding->quantization, std::exchange(by_reciprocal, false), true);
      instructions_.push_back({Code::RoundAndMultiply, rounding->quantization.scale});
    } else {
      add_combine(std::get<Combine>(step));
    }
  }
  if (epilogue.output) add_division(*epilogue.output, by_reciprocal, false);
}

void EpilogueProgram::add_activation(const Activation& activation) {
  if (activation.kind != Activation::Kind::Linear)
    return instructions_.push_back({.code = Code::Activate, .activation = activation});
  if (activation.alpha != 1) instructions_.push_back({Code::Multiply, activation.alpha});
  // Adding minus zero changes nothing.
  if (activation.beta != 0 || !std::signbit(activation.beta))
    instructions_.push_back({Code::Add, activation.beta});
}

void EpilogueProgram::add_combine(const Combine& combine) {
  if (combine.kind == Combine::Kind::RoundThenAdd) instructions_.push_back({Code::Round});
  const Code code = combine.kind == Combine::Kind::Mul   ? Code::MultiplyOperand
                    : combine.kind == Combine::Kind::Div ? Code::DivideOperand
                                                         : Code::AddOperand;
  instructions_.push_back({.code = code, .quantization = combine.operand});
}

void EpilogueProgram::add_division(const Quantization& quantization, bool by_reciprocal, bool clamp) {
  const float scale = quantization.scale;
  const float lowest = lowest_step(quantization);
  const float highest = highest_step(quantization);
  if (!is_moderate_divisor(scale)) {
    instructions_.push_back({Code::Divide, scale});
  } else if (by_reciprocal || is_power_of_two(scale)) {
    if (scale != 1) instructions_.push_back({Code::Multiply, 1 / scale});
  } else {
    // Refining needs a bounded value, so the clamp comes before the division. The bounds' own quotients round
    // to the lowest and highest step.
    instructions_.push_back({Code::Clamp, lowest * scale, highest * scale});
    instructions_.push_back({Code::DivideByRefining, scale, 1 / scale});
    return;
  }
  if (clamp) instructions_.push_back({Code::Clamp, lowest, highest});
}

void EpilogueProgram::look_up_result(const BlockOutput& output, std::int64_t rows,
                                     std::int64_t columns) const {
  if (table_) look_up_rows(*table_, static_cast<std::uint8_t*>(output.data), output.stride, rows, columns);
}

void EpilogueProgram::run(const SumScaling& scaling, const Tile<std::int32_t>& tile,
                          const BlockOutput& output) const {
  interpret_sums(*this, scaling, tile, output);
  look_up_result(output, tile.rows, tile.columns);
}

void EpilogueProgram::run(const MatrixView& data, const std::optional<Quantization>& quantization,
                          std::int64_t rows, std::int64_t columns, const BlockOutput& output) const {
  interpret_matrix(*this, data, quantization, rows, columns, output);
  look_up_result(output, rows, columns);
}

}  // namespace blocq

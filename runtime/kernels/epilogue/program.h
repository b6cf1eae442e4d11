#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "ops/fused/epilogue.h"
#include "runtime/kernels/epilogue/tile.h"

namespace blocq {

/// One float32 operation on every value `y`.
struct Instruction {
  enum class Code : std::uint8_t {
    Multiply,  ///< By `a`.
    Add,       ///< `a`.
    Divide,    ///< By `a`.
    /// As Divide, bit for bit, but by refining the product with the reciprocal `b`. `y` must be clamped
    /// first.
    DivideByRefining,
    /// To [a, b]. NaN becomes `a`.
    Clamp,
    /// To the nearest integer, times `a`. `y` must be clamped first.
    RoundAndMultiply,
    Round,
    Activate,
    AddOperand,
    MultiplyOperand,
    DivideOperand,
  };

  Code code = Code::Multiply;
  float a = 0;
  float b = 0;
  Activation activation;
  /// Set if the operand is 8-bit.
  std::optional<Quantization> quantization;
};

/// Where a block of results goes, and the same block of each of the epilogue's operands.
struct BlockOutput {
  void* data = nullptr;
  /// In elements.
  std::int64_t stride = 0;
  std::array<MatrixView, Epilogue::kMostOperands> operands;
};

/// Any epilogue as a list of instructions, which run on a few vectors at a time without leaving the
/// registers. Each value is read once and written once, on the calling thread. The output may be where an
/// input is.
class EpilogueProgram {
 public:
  /// How the first rounding divides by its scale. Scaled sums carry float error already, so the reciprocal
  /// serves them.
  enum class FirstRounding : std::uint8_t { Divides, MultipliesByReciprocal };

  explicit EpilogueProgram(const Epilogue& epilogue, FirstRounding first = FirstRounding::Divides);

  void run(const SumScaling& scaling, const Tile<std::int32_t>& tile, const BlockOutput& output) const;
  /// The data is floats if there is no quantization.
  void run(const MatrixView& data, const std::optional<Quantization>& quantization, std::int64_t rows,
           std::int64_t columns, const BlockOutput& output) const;

  const std::vector<Instruction>& instructions() const { return instructions_; }
  /// The output's quantization, if any. The instructions end in its steps, which the store rounds and
  /// saturates.
  const std::optional<Quantization>& quantization() const { return quantization_; }

 private:
  void add_activation(const Activation& activation);
  void add_combine(const Combine& combine);
  void add_division(const Quantization& quantization, bool by_reciprocal, bool clamp);
  void look_up_result(const BlockOutput& output, std::int64_t rows, std::int64_t columns) const;

  std::vector<Instruction> instructions_;
  std::optional<Quantization> quantization_;
  std::optional<LookupTable> table_;
};

/// Whether a number is so far from overflow and underflow that its reciprocal can stand in for it.
bool is_moderate_divisor(float divisor);

}  // namespace blocq

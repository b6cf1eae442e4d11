#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "ir/quantization.h"
#include "ir/registry.h"
#include "simd/activation.h"

namespace blocq {

/// Quantizes and dequantizes again. It keeps the rounding and clamping of a Q/DQ pair that was fused.
struct RoundTrip {
  Quantization quantization;

  bool operator==(const RoundTrip&) const = default;
};

/// Combines the value with the node's next epilogue operand. Either may be broadcast, as in ONNX.
///
/// A quantization with a scale for each channel is a Div by the scales, a RoundThenAdd of the zero points if
/// they differ, and an output scale of 1.
struct Combine {
  enum class Kind : std::uint8_t { Add, Mul, Div, RoundThenAdd };

  Kind kind = Kind::Add;
  /// How to dequantize an 8-bit operand. Empty for a float32 one.
  std::optional<Quantization> operand;
  /// Whether it is an error for the operand to enlarge the value, as it is for the scales of a quantization.
  bool keeps_shape = false;

  bool operator==(const Combine&) const = default;
};

using EpilogueStep = std::variant<Activation, RoundTrip, Combine>;

/// Any function from 8 bits to 8 bits. It is indexed by the input's byte, whether that is signed or not.
struct LookupTable {
  DType result_type = DType::UInt8;
  std::array<std::uint8_t, 256> bytes{};

  bool operator==(const LookupTable&) const = default;
};

/// What a fused op does to each float32 result: the steps in order, then quantization, then a table.
struct Epilogue {
  static constexpr std::size_t kMostOperands = 8;

  std::vector<EpilogueStep> steps;
  /// Empty if the result stays float32.
  std::optional<Quantization> output;
  /// Only with `output`.
  std::optional<LookupTable> table;

  bool empty() const { return steps.empty() && !output; }
  DType result_type() const { return table ? table->result_type : output ? output->type : DType::Float32; }
  /// The number of Combine steps.
  std::size_t operand_count() const;

  /// The names of its attributes begin with `prefix`.
  static Epilogue read(OpReader& reader, const std::string& prefix = {});
  void write(Attributes& attributes, const std::string& prefix = {}) const;

  bool operator==(const Epilogue&) const = default;
};

}  // namespace blocq

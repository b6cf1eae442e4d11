#pragma once

#include "import/compositions.h"

namespace blocq {

/// A node that is being expanded. An attribute that is neither read nor forwarded is an error.
struct CompositionCall {
  Emitter& emit;
  const OpSpec& spec;
  OpReader reader;
  const ValueIds& inputs;

  ValueId optional(std::size_t index) const { return index < inputs.size() ? inputs[index] : kNoValue; }
  ValueId input(std::size_t index) const;
  /// All attributes that `own` does not name, for the standard operator to check.
  Attributes forwarded(std::initializer_list<std::string_view> own = {});

  /// Dequantizes input `index`, whose scale and zero point are the next two inputs.
  ValueId dequantized(std::size_t index, Attributes attributes = {}) const;
  /// Quantizes with the scale and zero point at `scale_index`. Without a zero point, the result has the type
  /// of input `like`.
  ValueId quantized(ValueId value, std::size_t scale_index, std::size_t like = 0) const;
  ValueId plus_optional(ValueId value, std::size_t index) const;
  ValueId scaled(ValueId value, float factor) const;
  /// Casts the value, unless it has that type already.
  ValueId converted(ValueId value, DType type) const;
};

}  // namespace blocq

#pragma once

#include <string>

#include "blocq/tensor.h"

namespace blocq {

/// Says whether a value is a sequence or optional. Only the importer tracks this: in the graph a sequence is
/// packed into a tensor, and an optional value is a sequence of at most one item, which may itself be a
/// packed sequence.
struct Container {
  /// The type of the tensors inside, or Undefined for a value that is a tensor itself.
  DType item_type = DType::Undefined;
  bool sequence = false;
  bool optional = false;

  bool is_tensor() const { return !sequence && !optional; }
  bool operator==(const Container&) const = default;
};

/// Such as "a sequence of float32".
std::string describe(const Container& container);

}  // namespace blocq

#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ir/op.h"

// Checks for type and shape rules. Each fails with a message that calls its subject `what`.
namespace blocq {

void require_floating(DType type, std::string_view what = "the input");
void require_integer(DType type, std::string_view what = "the input");
/// Any type but bool.
void require_numeric(DType type, std::string_view what = "the input");
void require_type(DType type, DType expected, std::string_view what = "the input");
/// An integer type, or an input that was left out.
void require_indices(DType type, std::string_view what);
/// The type that all inputs which are present share.
DType common_type(InputTypes inputs);
/// DType::Undefined past the end.
inline DType type_at(InputTypes inputs, std::size_t index) {
  return index < inputs.size() ? inputs[index] : DType::Undefined;
}
/// The type with this ONNX number, as an attribute gives it.
DType dtype_attribute(std::int64_t number, std::string_view name);

void require_rank(const Tensor& tensor, std::int64_t rank, std::string_view what = "the input");
void require_min_rank(const Tensor& tensor, std::int64_t rank, std::string_view what = "the input");
/// Exactly one element, in any shape.
void require_one_element(const Tensor& tensor, std::string_view what);

/// From [-rank, rank) to [0, rank).
std::int64_t normalize_axis(std::int64_t axis, std::int64_t rank);
/// Keeps the order, and refuses an axis that is listed twice.
Ints normalize_axes(Ints axes, std::int64_t rank);
/// From [-size, size) to [0, size).
inline std::int64_t normalize_index(std::int64_t index, std::int64_t size) {
  if (index < -size || index >= size) fail("index ", index, " is out of range for an axis of size ", size);
  return index < 0 ? index + size : index;
}

/// For sizes that come from a model. They fail on overflow.
std::int64_t checked_add(std::int64_t a, std::int64_t b);
std::int64_t checked_multiply(std::int64_t a, std::int64_t b);
/// A product of counts that stays at the largest int64 instead of overflowing.
std::int64_t saturating_multiply(std::int64_t a, std::int64_t b);

}  // namespace blocq

#pragma once

#include <cstdint>
#include <string_view>

#include "ir/registry.h"
#include "ir/traits.h"

namespace blocq {

/// A list such as `axes` that old opsets give as an attribute and new ones as an input. Reading it does not
/// allocate.
class IntegerList {
 public:
  /// For a list that is an input in every opset.
  IntegerList(std::string_view name, std::size_t input) : name_(name), input_(input) {}
  IntegerList(OpReader& reader, std::string_view name, std::size_t input, int input_since_opset);

  void check_type(InputTypes inputs) const;
  /// An integer tensor, or an undefined one if the node has no such list.
  const Tensor& find(Inputs inputs) const { return attribute_.defined() ? attribute_ : inputs[input_]; }
  /// Fails if the node has no such list.
  const Tensor& required(Inputs inputs) const;
  /// Empty if the node has no such list, or if it is not a constant. Unlike the others, this allocates.
  Ints find_constant(const InputFacts& inputs) const;

 private:
  std::string_view name_;
  std::size_t input_;
  Tensor attribute_;
};

/// Bit i is set if `axes` names axis i. Refuses an axis that is out of range.
std::uint64_t axis_set(const Tensor& axes, std::int64_t rank);
constexpr bool has_axis(std::uint64_t set, std::int64_t axis) { return ((set >> axis) & 1) != 0; }

/// `data` with fewer axes and as many elements. Nothing is known if `axes` is empty or out of range.
ShapeFacts without_axes(ShapeFacts data, const Ints& axes);

}  // namespace blocq

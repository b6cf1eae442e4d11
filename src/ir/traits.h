#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>

#include "ir/op.h"

// What an operator tells the passes about itself, so that they need no lists of names. The defaults claim
// nothing, and so are safe for any operator.
namespace blocq {

/// Whether each element of the result is computed from the same element of the inputs.
enum class Elementwise : std::uint8_t {
  No,
  /// Of all inputs, broadcast (Add, Relu).
  AllInputs,
  /// Of input 0. The others are parameters, which do not shape the result (Clip, QuantizeLinear).
  FirstInput,
};

/// Whether the outputs hold only copies of elements, so that the operator works alike on any type.
enum class Movement : std::uint8_t {
  No,
  /// Those of input 0, and as a rule all of them (Transpose, Tile).
  Rearranges,
  /// Some of those of input 0 (Slice, Gather).
  Selects,
  /// Those of all inputs (Concat).
  Joins,
  /// Those of input 0 and a fill value (Pad with a constant).
  Fills,
};

/// How an operator can be part of an offloaded region.
enum class InRegions : std::uint8_t {
  Never,
  /// Only if a pattern turns it into a fused op (Relu, MaxPool).
  IfFused,
  /// As it is, beside a fused op (Transpose, Softmax).
  AsItIs,
};

struct Traits {
  Elementwise elementwise = Elementwise::No;
  Movement movement = Movement::No;
  InRegions in_regions = InRegions::Never;
  /// Whether output 0 has the rank of input 0.
  bool keeps_rank = false;
  /// Whether permuting the axes of input 0 only permutes those of output 0 alike, and changes nothing else.
  bool ignores_order = false;
  /// The input, given or not, that holds a fill value of the data's type.
  std::optional<std::size_t> fill_input;
  /// Whether it is not a contraction, but still spends its time multiplying by input 1 (LSTM).
  bool multiplies_weights = false;
  /// Whether it must run once in each call even if its inputs are known earlier (RandomNormal). It is never
  /// folded, merged with an equal node or run while a plan is made.
  bool runs_every_call = false;
};

/// What holds of a value's shape whatever the model is fed.
struct ShapeFacts {
  std::int64_t min_rank = 0;
  /// Whether the rank is min_rank itself.
  bool exact = false;
  /// The number of elements, or -1. It is tracked only for small tensors: scales, and the values of shape
  /// arithmetic.
  std::int64_t size = -1;

  /// Nothing is known if `rank` is negative or past the limit.
  static ShapeFacts of_rank(std::int64_t rank, std::int64_t size = -1);
  static ShapeFacts of_broadcast(ShapeFacts a, ShapeFacts b);
  static ShapeFacts of_matmul(ShapeFacts a, ShapeFacts b);

  ShapeFacts rank_only() const { return {min_rank, exact}; }
  bool has_rank(std::int64_t rank) const { return exact && min_rank == rank; }
  /// Whether an axis attribute is sure to name the last axis.
  bool is_last_axis(std::int64_t axis) const { return axis == -1 || (axis >= 0 && has_rank(axis + 1)); }
};

/// What is known of a node's inputs before any is fed. An index may be past the end.
class InputFacts {
 public:
  virtual ~InputFacts() = default;

  virtual std::size_t size() const = 0;
  virtual bool has(std::size_t index) const = 0;
  virtual ShapeFacts operator[](std::size_t index) const = 0;
  /// Null unless the input is a constant.
  virtual const Tensor* constant(std::size_t index) const = 0;

  /// `facts` broadcast with the inputs from `first` on.
  ShapeFacts broadcast_from(std::size_t first, ShapeFacts facts) const;
};

/// An operator with other parameters. See Op::for_permuted_axes().
struct Restatement {
  OpSpec spec;
  /// Constants to use in place of some inputs, by position. One may be past the node's last input.
  std::map<std::size_t, Tensor> inputs;
};

}  // namespace blocq

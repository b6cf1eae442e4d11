#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "blocq/tensor.h"
#include "ir/attributes.h"

namespace blocq {

/// All that make_op() needs to build an operator again, and so what a compiled file stores of it.
struct OpSpec {
  /// Empty for ONNX's own operators, "blocq" for fused ones.
  std::string domain;
  std::string type;
  int opset = 0;
  Attributes attributes;
  std::size_t output_count = 1;
};

/// A node's inputs. Reading one that was left out, or past the end, gives an undefined tensor.
class Inputs {
 public:
  Inputs(std::span<const Tensor> tensors) : tensors_(tensors) {}
  Inputs(const std::vector<Tensor>& tensors) : tensors_(tensors) {}

  const Tensor& operator[](std::size_t index) const;
  bool has(std::size_t index) const { return index < tensors_.size() && tensors_[index].defined(); }
  std::size_t size() const { return tensors_.size(); }
  auto begin() const { return tensors_.begin(); }
  auto end() const { return tensors_.end(); }

 private:
  std::span<const Tensor> tensors_;
};

/// One tensor per output of the node, also for those that the model leaves unnamed.
using Outputs = std::span<Tensor>;
/// DType::Undefined marks an input that was left out.
using InputTypes = std::span<const DType>;

// In ir/traits.h.
struct Traits;
struct ShapeFacts;
class InputFacts;
struct Restatement;

/// An immutable operator: its attributes, type rule, shape rule, traits and portable kernel.
/// Every method reports bad input with fail(); the caller adds the node's name.
class Op {
 public:
  Op() = default;
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;
  virtual ~Op();

  const OpSpec& spec() const { return spec_; }
  /// Whether this is the operator `type` of ONNX's own domain.
  bool is(std::string_view type) const { return spec_.domain.empty() && spec_.type == type; }

  /// Checks the input types. By default, every output has the type of input 0.
  virtual std::vector<DType> result_types(InputTypes inputs) const;
  /// Checks the input shapes, so that run() can trust them. Elements are there only for the inputs that
  /// shapes_depend_on() names. By default, every output has the shape of input 0.
  virtual std::vector<Shape> result_shapes(Inputs inputs) const;
  /// Fills outputs that have the types and shapes above and overlap no input. It is not called when all
  /// outputs are empty.
  virtual void run(Inputs inputs, Outputs outputs) const = 0;
  /// Calls result_types(), result_shapes() and run(). An operator that has_dynamic_shapes() overrides this
  /// instead of the last two.
  virtual std::vector<Tensor> evaluate(Inputs inputs) const;

  /// Whether result_shapes() reads the elements of this input, as Reshape does its second.
  virtual bool shapes_depend_on(std::size_t /*input*/) const { return false; }
  /// Whether only running tells the output shapes (NonZero, If).
  virtual bool has_dynamic_shapes() const { return false; }
  /// Whether run() never reads elements (Shape, Size).
  virtual bool reads_only_shapes() const { return false; }
  /// Whether the one output is input 0 under another shape (Reshape, Squeeze), so that it needs no copy.
  virtual bool is_view() const { return false; }
  /// Whether this is a conv, dense or matmul in any form.
  virtual bool is_contraction() const { return false; }
  /// Multiply-accumulates of a contraction, from shapes alone.
  virtual std::int64_t macs(Inputs /*inputs*/) const { return 0; }

  /// What the passes may assume of this operator. By default, nothing.
  virtual Traits traits() const;
  /// What is known of an output's rank and size in every call that succeeds. It must not fail, whatever the
  /// inputs. By default it is what follows from traits().
  virtual ShapeFacts result_facts(const InputFacts& inputs, std::size_t output) const;
  /// The same operation for a permuted input 0, whose axis i is the original's axis `order[i]`. Its outputs
  /// are permuted alike. Empty if the operator cannot be restated so. `inputs` are the node's original ones,
  /// which result_shapes() has accepted; those whose elements are not known are placeholders.
  virtual std::optional<Restatement> for_permuted_axes(const Ints& order, Inputs inputs) const;
  /// If each output is a slice of input 0 with steps of 1, the coordinates at which each starts. Otherwise
  /// empty. `inputs` are as for for_permuted_axes().
  virtual std::vector<Ints> corners_in_input(Inputs /*inputs*/) const { return {}; }

 protected:
  /// For operators that are built from a struct, not by make_op().
  explicit Op(OpSpec spec) : spec_(std::move(spec)) {}

 private:
  friend std::shared_ptr<const Op> make_op(OpSpec spec);
  OpSpec spec_;
};

using OpPtr = std::shared_ptr<const Op>;

/// The base of operators that has_dynamic_shapes().
class DynamicOp : public Op {
 public:
  bool has_dynamic_shapes() const final { return true; }
  void run(Inputs inputs, Outputs outputs) const final;
  std::vector<Tensor> evaluate(Inputs inputs) const override = 0;
};

/// A tensor with a type and a shape but no elements, for result_shapes().
inline Tensor placeholder(DType type, Shape shape) { return Tensor::view(type, std::move(shape), nullptr); }

}  // namespace blocq

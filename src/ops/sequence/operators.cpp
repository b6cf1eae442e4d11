// The operators on sequences, for those that simplification could not turn into operators on tensors.
#include <algorithm>

#include "base/dtype.h"
#include "base/memory_budget.h"
#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/sequence/packing.h"
#include "ops/support/checks.h"

namespace blocq {
namespace {

/// Resolves a position that may be negative. `places` is the length, or one more if the end is a valid
/// position.
std::int64_t position_in(const Tensor& position, std::int64_t length, std::int64_t places) {
  require_one_element(position, "the position");
  const std::int64_t given = integer_at(position);
  if (given < -length || given >= places)
    fail("position ", given, " is out of range for a sequence of length ", length);
  return given < 0 ? given + length : given;
}

void require_sequence(DType type) { require_type(type, kPackedType, "the sequence"); }

class SequenceConstruct final : public DynamicOp {
 public:
  explicit SequenceConstruct(OpReader& reader) {
    if (reader.type() == "SequenceEmpty") reader.ignore("dtype");
  }

  std::vector<DType> result_types(InputTypes inputs) const override {
    if (std::ranges::count(inputs, DType::Undefined) > 0) fail("one of its inputs is missing");
    if (!inputs.empty()) common_type(inputs);
    return {kPackedType};
  }
  std::vector<Tensor> evaluate(Inputs inputs) const override {
    return {pack_sequence({inputs.begin(), inputs.end()})};
  }
};

class SequenceInsert final : public DynamicOp {
 public:
  std::vector<DType> result_types(InputTypes inputs) const override {
    require_sequence(inputs[0]);
    require_indices(type_at(inputs, 2), "the position");
    return {kPackedType};
  }
  std::vector<Tensor> evaluate(Inputs inputs) const override {
    std::vector<Tensor> items = unpack_sequence(inputs[0]);
    const std::int64_t length = std::ssize(items);
    items.insert(items.begin() + (inputs.has(2) ? position_in(inputs[2], length, length + 1) : length),
                 inputs[1]);
    return {pack_sequence(items)};
  }
};

class SequenceErase final : public DynamicOp {
 public:
  std::vector<DType> result_types(InputTypes inputs) const override {
    require_sequence(inputs[0]);
    require_indices(type_at(inputs, 1), "the position");
    return {kPackedType};
  }
  std::vector<Tensor> evaluate(Inputs inputs) const override {
    std::vector<Tensor> items = unpack_sequence(inputs[0]);
    const Tensor position = inputs.has(1) ? inputs[1] : make_scalar(std::int64_t{-1});
    items.erase(items.begin() + position_in(position, std::ssize(items), std::ssize(items)));
    return {pack_sequence(items)};
  }
};

class SequenceLength final : public Op {
 public:
  std::vector<DType> result_types(InputTypes inputs) const override {
    require_sequence(inputs[0]);
    return {DType::Int64};
  }
  std::vector<Shape> result_shapes(Inputs /*inputs*/) const override { return {Shape{}}; }
  void run(Inputs inputs, Outputs outputs) const override {
    *outputs[0].data<std::int64_t>() = std::ssize(unpack_sequence(inputs[0]));
  }
  ShapeFacts result_facts(const InputFacts& /*inputs*/, std::size_t /*output*/) const override {
    return ShapeFacts::of_rank(0, 1);
  }
};

/// The base of operators that yield a tensor of the items' type.
class Unpacking : public DynamicOp {
 public:
  explicit Unpacking(OpReader& reader)
      : type_(dtype_attribute(reader.required<std::int64_t>(kItemTypeAttribute), kItemTypeAttribute)) {}

  std::vector<DType> result_types(InputTypes inputs) const final {
    require_sequence(inputs[0]);
    require_indices(type_at(inputs, 1), "the position");
    return {type_};
  }

 protected:
  std::vector<Tensor> items_of(const Tensor& packed) const {
    std::vector<Tensor> items = unpack_sequence(packed);
    for (const Tensor& item : items) require_type(item.type(), type_, "each tensor of the sequence");
    return items;
  }

 private:
  DType type_;
};

class SequenceAt final : public Unpacking {
 public:
  using Unpacking::Unpacking;

  std::vector<Tensor> evaluate(Inputs inputs) const override {
    const std::vector<Tensor> items = items_of(inputs[0]);
    return {items[position_in(inputs[1], std::ssize(items), std::ssize(items))].clone()};
  }
};

class ConcatFromSequence final : public Unpacking {
 public:
  explicit ConcatFromSequence(OpReader& reader)
      : Unpacking(reader),
        axis_(reader.required<std::int64_t>("axis")),
        stacks_(reader.flag("new_axis", false)) {}

  std::vector<Tensor> evaluate(Inputs inputs) const override {
    std::vector<Tensor> items = items_of(inputs[0]);
    if (items.empty()) fail("the sequence is empty");
    if (stacks_) std::ranges::for_each(items, [&](Tensor& item) { add_axis(item); });
    return make_op("Concat", {{"axis", axis_}})->evaluate(items);
  }

 private:
  void add_axis(Tensor& item) const {
    Shape shape = item.shape();
    shape.insert(shape.begin() + normalize_axis(axis_, item.rank() + 1), 1);
    item = item.reshaped(std::move(shape));
  }

  std::int64_t axis_;
  bool stacks_;
};

class SplitToSequence final : public DynamicOp {
 public:
  explicit SplitToSequence(OpReader& reader)
      : axis_(reader.integer("axis", 0)), keeps_axis_(reader.flag("keepdims", true)) {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_indices(type_at(inputs, 1), "the split");
    return {kPackedType};
  }

  std::vector<Tensor> evaluate(Inputs inputs) const override {
    const std::int64_t axis = normalize_axis(axis_, inputs[0].rank());
    MemoryCharge handles;
    const Ints sizes = part_sizes(inputs[1], inputs[0].shape()[axis], handles);
    if (sizes.empty()) return {pack_sequence({})};
    std::vector<Tensor> items =
        make_op("Split", {{"axis", axis}}, sizes.size())
            ->evaluate(std::vector{inputs[0], make_tensor({std::ssize(sizes)}, sizes)});
    // ONNX ignores keepdims if `split` is given. ONNX Runtime honours it if `split` is 1, which is how
    // PyTorch exports unbind.
    if (!keeps_axis_ && (!inputs.has(1) || (inputs[1].rank() == 0 && integer_at(inputs[1]) == 1))) {
      Shape shape = inputs[0].shape();
      shape.erase(shape.begin() + axis);
      for (Tensor& item : items) item = item.reshaped(shape);
    }
    return {pack_sequence(items)};
  }

 private:
  /// A part takes memory even if it has no elements, and so is charged to `handles`.
  static Ints part_sizes(const Tensor& split, std::int64_t total, MemoryCharge& handles) {
    if (split.rank() > 1) fail("the split must be a scalar or a vector, but has shape ", split.shape());
    if (split.rank() == 1) {
      if (split.size() == 0 && total > 0) fail("an empty split does not cover size ", total);
      handles.add(split.size() * kTensorHandleBytes);
      return integers_of(split);
    }
    const std::int64_t each = split.defined() ? integer_at(split) : 1;
    if (each < 1) fail("the split is ", each, ", but must be positive");
    handles.add(checked_multiply(total / each, kTensorHandleBytes));
    Ints sizes(total / each, each);
    if (total % each != 0) sizes.push_back(total % each);
    return sizes;
  }

  std::int64_t axis_;
  bool keeps_axis_;
};

const OpRegistration kRegistration = {
    {"SequenceEmpty", 0, 0, construct<SequenceConstruct>},
    {"SequenceConstruct", 1, kVariadic, construct<SequenceConstruct>},
    {"SequenceInsert", 2, 3, construct<SequenceInsert>},
    {"SequenceErase", 1, 2, construct<SequenceErase>},
    {"SequenceLength", 1, 1, construct<SequenceLength>},
    {"SequenceAt", 2, 2, construct<SequenceAt>},
    {"ConcatFromSequence", 1, 1, construct<ConcatFromSequence>},
    {"SplitToSequence", 1, 2, construct<SplitToSequence>},
};

}  // namespace
}  // namespace blocq

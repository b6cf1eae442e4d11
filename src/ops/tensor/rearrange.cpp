// Operators that reorder or repeat all of their input's elements.
#include <algorithm>
#include <cstring>

#include "base/dtype.h"
#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/support/checks.h"
#include "ops/support/copy.h"

namespace blocq {
namespace {

class Transpose final : public Op {
 public:
  explicit Transpose(OpReader& reader) : permutation_(reader.integers("perm")) {
    const std::int64_t rank = std::ssize(permutation_);
    if (rank > limits::kMaxRank) fail("attribute 'perm' is past the limit of ", limits::kMaxRank, " axes");
    permutation_ = normalize_axes(permutation_, rank);
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    const std::int64_t rank = inputs[0].rank();
    if (!permutation_.empty() && std::ssize(permutation_) != rank) {
      fail("permutation ", permutation_, " does not fit shape ", inputs[0].shape());
    }
    Shape shape(rank);
    for (std::int64_t axis = 0; axis < rank; ++axis) shape[axis] = inputs[0].shape()[source(axis, rank)];
    return {shape};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const std::int64_t rank = inputs[0].rank();
    PerAxis permutation{};
    for (std::int64_t axis = 0; axis < rank; ++axis) permutation[axis] = source(axis, rank);
    transpose_into(inputs[0], std::span(permutation).first(rank), outputs[0]);
  }

  Traits traits() const override {
    return {.movement = Movement::Rearranges, .in_regions = InRegions::AsItIs};
  }
  ShapeFacts result_facts(const InputFacts& inputs, std::size_t /*output*/) const override {
    return permutation_.empty() ? inputs[0].rank_only() : ShapeFacts::of_rank(std::ssize(permutation_));
  }

 private:
  std::int64_t source(std::int64_t axis, std::int64_t rank) const {
    return permutation_.empty() ? rank - 1 - axis : permutation_[axis];
  }

  Ints permutation_;
};

/// An operator whose second input is a list that decides the output's shape.
class Repeating : public Op {
 public:
  bool shapes_depend_on(std::size_t input) const override { return input == 1; }
  std::vector<DType> result_types(InputTypes inputs) const override {
    require_integer(inputs[1], "the second input");
    return {inputs[0]};
  }
};

class Expand final : public Repeating {
 public:
  std::vector<Shape> result_shapes(Inputs inputs) const override {
    return {broadcast_shapes(inputs[0].shape(), integers_of(inputs[1]))};
  }
  void run(Inputs inputs, Outputs outputs) const override { broadcast_into(inputs[0], outputs[0]); }

  Traits traits() const override { return {.movement = Movement::Rearranges}; }
  ShapeFacts result_facts(const InputFacts& inputs, std::size_t /*output*/) const override {
    return ShapeFacts::of_broadcast(inputs[0], ShapeFacts::of_rank(inputs[1].size));
  }
};

class Tile final : public Repeating {
 public:
  std::vector<Shape> result_shapes(Inputs inputs) const override {
    Shape shape = inputs[0].shape();
    const Ints repeats = integers_of(inputs[1]);
    if (repeats.size() != shape.size()) fail("repeats ", repeats, " do not fit shape ", shape);
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      shape[axis] = checked_multiply(shape[axis], repeats[axis]);
    return {shape};
  }

  /// Each axis of the output is walked as two: the repetition, and the position within it.
  void run(Inputs inputs, Outputs outputs) const override {
    const Shape& shape = inputs[0].shape();
    const PerAxis input_strides = strides_of(shape);
    const PerAxis output_strides = strides_of(outputs[0].shape());
    PerAxis sizes{};
    PerAxis from{};
    PerAxis to{};
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      sizes[2 * axis] = outputs[0].shape()[axis] / shape[axis];
      sizes[2 * axis + 1] = shape[axis];
      from[2 * axis + 1] = input_strides[axis];
      to[2 * axis] = output_strides[axis] * shape[axis];
      to[2 * axis + 1] = output_strides[axis];
    }
    copy_strided(element_size(inputs[0].type()), std::span(sizes).first(2 * shape.size()), inputs[0].data(),
                 from, outputs[0].data(), to);
  }

  Traits traits() const override { return {.movement = Movement::Rearranges, .keeps_rank = true}; }
};

/// DepthToSpace and its inverse, SpaceToDepth.
class BlockShuffle final : public Op {
 public:
  explicit BlockShuffle(OpReader& reader)
      : to_space_(reader.type() == "DepthToSpace"),
        channel_major_(reader.choice("mode", {"DCR", "CRD"}) == 1),
        block_(reader.required<std::int64_t>("blocksize")) {
    if (block_ < 1) fail("attribute 'blocksize' must be positive, not ", block_);
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    require_rank(inputs[0], 4);
    const Shape& x = inputs[0].shape();
    const std::int64_t area = checked_multiply(block_, block_);
    if (to_space_ ? x[1] % area != 0 : x[2] % block_ != 0 || x[3] % block_ != 0) {
      fail("shape ", x, " does not divide into blocks of size ", block_);
    }
    if (to_space_)
      return {Shape{x[0], x[1] / area, checked_multiply(x[2], block_), checked_multiply(x[3], block_)}};
    return {Shape{x[0], checked_multiply(x[1], area), x[2] / block_, x[3] / block_}};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const Shape& deep = to_space_ ? inputs[0].shape() : outputs[0].shape();
    const std::int64_t area = block_ * block_;
    const std::int64_t channels = deep[1] / area;
    const std::int64_t width = deep[3];
    const std::int64_t plane = deep[2] * width;
    const std::int64_t cell = channel_major_ ? plane : channels * plane;
    // The axes are image, channel, row, row in block, column in block and column.
    const std::array sizes = {deep[0], channels, deep[2], block_, block_, width};
    const PerAxis in_depth = {
        deep[1] * plane, channel_major_ ? area * plane : plane, width, block_ * cell, cell, 1};
    const PerAxis in_space = {deep[1] * plane, area * plane, area * width, block_ * width, 1, block_};
    copy_strided(element_size(inputs[0].type()), sizes, inputs[0].data(), to_space_ ? in_depth : in_space,
                 outputs[0].data(), to_space_ ? in_space : in_depth);
  }

  Traits traits() const override { return {.movement = Movement::Rearranges, .keeps_rank = true}; }

 private:
  bool to_space_;
  bool channel_major_;
  std::int64_t block_;
};

class ReverseSequence final : public Op {
 public:
  explicit ReverseSequence(OpReader& reader) : batch_axis_(reader.integer("batch_axis", 1)) {
    if ((batch_axis_ != 0 && batch_axis_ != 1) || reader.integer("time_axis", 0) != 1 - batch_axis_) {
      fail("one of batch_axis and time_axis must be 0, and the other 1");
    }
  }

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_integer(inputs[1], "sequence_lens");
    return {inputs[0]};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    require_min_rank(inputs[0], 2);
    if (inputs[1].size() != inputs[0].shape()[batch_axis_]) {
      fail("sequence_lens of shape ", inputs[1].shape(), " does not fit an input of shape ",
           inputs[0].shape());
    }
    return {inputs[0].shape()};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const PerAxis strides = strides_of(inputs[0].shape());
    const auto element = static_cast<std::int64_t>(element_size(inputs[0].type()));
    const std::int64_t steps = inputs[0].shape()[1 - batch_axis_];
    const std::int64_t step_bytes = strides[1 - batch_axis_] * element;
    for (std::int64_t batch = 0; batch < inputs[1].size(); ++batch) {
      const std::int64_t length = integer_at(inputs[1], batch);
      if (length < 0 || length > steps) fail("sequence length ", length, " is not between 0 and ", steps);
      const std::int64_t start = batch * strides[batch_axis_] * element;
      for (std::int64_t step = 0; step < steps; ++step) {
        const std::int64_t source = step < length ? length - 1 - step : step;
        std::memcpy(outputs[0].data<std::byte>() + start + step * step_bytes,
                    inputs[0].data<std::byte>() + start + source * step_bytes, strides[1] * element);
      }
    }
  }

  Traits traits() const override { return {.keeps_rank = true}; }

 private:
  std::int64_t batch_axis_;
};

const OpRegistration kRegistration = {
    {"Transpose", 1, 1, construct<Transpose>},
    {"Expand", 2, 2, construct<Expand>},
    {"Tile", 2, 2, construct<Tile>},
    {"DepthToSpace", 1, 1, construct<BlockShuffle>},
    {"SpaceToDepth", 1, 1, construct<BlockShuffle>},
    {"ReverseSequence", 2, 2, construct<ReverseSequence>},
};

}  // namespace
}  // namespace blocq

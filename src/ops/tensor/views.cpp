// Operators that keep their input's elements as they are.
#include <algorithm>

#include "base/dtype.h"
#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/copy.h"
#include "ops/support/integer_list.h"

namespace blocq {
namespace {

class View : public Op {
 public:
  bool is_view() const override { return true; }
  bool shapes_depend_on(std::size_t input) const override { return input > 0; }
  void run(Inputs inputs, Outputs outputs) const override { copy_elements(inputs[0], outputs[0]); }

  Traits traits() const override {
    return {.movement = Movement::Rearranges, .in_regions = InRegions::AsItIs};
  }
};

class Identity final : public View {
 public:
  Traits traits() const override {
    Traits stated = View::traits();
    stated.elementwise = Elementwise::AllInputs;
    return stated;
  }
};

/// In inference it keeps every element.
class Dropout final : public View {
 public:
  explicit Dropout(OpReader& reader) {
    reader.ignore("ratio");
    reader.ignore("seed");
  }

  bool is_view() const override { return spec().output_count == 1; }

  std::vector<DType> result_types(InputTypes inputs) const override {
    std::vector<DType> types = {inputs[0], spec().opset >= 10 ? DType::Bool : inputs[0]};
    types.resize(spec().output_count);
    return types;
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    if (inputs.has(2) && number_at(inputs[2]) != 0 && (!inputs.has(1) || number_at(inputs[1]) != 0)) {
      fail("Dropout in training mode is not supported");
    }
    return Op::result_shapes(inputs);
  }

  void run(Inputs inputs, Outputs outputs) const override {
    View::run(inputs, outputs);
    // Before opset 12 the mask of an inference is unspecified, and ONNX Runtime's is zero.
    if (outputs.size() > 1) fill(outputs[1], cast(make_scalar(spec().opset >= 12), outputs[1].type()).data());
  }

  Traits traits() const override { return is_view() ? View::traits() : Traits{}; }
  ShapeFacts result_facts(const InputFacts& inputs, std::size_t /*output*/) const override {
    return inputs[0];
  }
};

class Reshape final : public View {
 public:
  explicit Reshape(OpReader& reader) : zero_is_size_(reader.flag("allowzero", false)) {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_integer(inputs[1], "the shape");
    return {inputs[0]};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    const Tensor& data = inputs[0];
    Shape shape = integers_of(inputs[1]);
    const auto refuse = [&] { fail("cannot reshape ", data.shape(), " to ", integers_of(inputs[1])); };
    for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (shape[axis] != 0 || zero_is_size_) continue;
      if (axis >= data.rank()) refuse();
      shape[axis] = data.shape()[axis];
    }
    const auto inferred = std::ranges::find(shape, -1);
    if (inferred != shape.end()) *inferred = 1;
    if (std::ranges::any_of(shape, [](std::int64_t size) { return size < 0; })) refuse();
    if (inferred != shape.end()) *inferred = inferred_size(data, shape);
    if (element_count(shape) != data.size()) refuse();
    return {shape};
  }

  ShapeFacts result_facts(const InputFacts& inputs, std::size_t /*output*/) const override {
    return ShapeFacts::of_rank(inputs[1].size, inputs[0].size);
  }

 private:
  /// The size that -1 stands for. If both shapes have no elements, as with a batch of 0, their nonzero axes
  /// decide it.
  static std::int64_t inferred_size(const Tensor& data, Shape others) {
    if (const std::int64_t size = element_count(others); size != 0) return data.size() / size;
    Shape given = data.shape();
    std::erase(given, 0);
    std::erase(others, 0);
    return element_count(given) / element_count(others);
  }

  bool zero_is_size_;
};

class Flatten final : public View {
 public:
  explicit Flatten(OpReader& reader) : axis_(reader.integer("axis", 1)) {}

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    const std::int64_t rank = inputs[0].rank();
    const std::int64_t axis = axis_ == rank ? rank : normalize_axis(axis_, rank);
    return {Shape{size_between(inputs[0].shape(), 0, axis), size_between(inputs[0].shape(), axis, rank)}};
  }

  ShapeFacts result_facts(const InputFacts& /*inputs*/, std::size_t /*output*/) const override {
    return ShapeFacts::of_rank(2);
  }

 private:
  std::int64_t axis_;
};

class AxesView : public View {
 public:
  explicit AxesView(OpReader& reader) : axes_(reader, "axes", 1, 13) {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    axes_.check_type(inputs);
    return {inputs[0]};
  }

 protected:
  const IntegerList& axes() const { return axes_; }

 private:
  IntegerList axes_;
};

class Squeeze final : public AxesView {
 public:
  using AxesView::AxesView;

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    const Shape& given = inputs[0].shape();
    const std::uint64_t listed = axis_set(axes().find(inputs), inputs[0].rank());
    Shape shape;
    for (std::int64_t axis = 0; axis < inputs[0].rank(); ++axis) {
      if (listed == 0 ? given[axis] != 1 : !has_axis(listed, axis)) {
        shape.push_back(given[axis]);
      } else if (given[axis] != 1) {
        fail("axis ", axis, " of shape ", given, " cannot be squeezed: its size is not 1");
      }
    }
    return {shape};
  }

  ShapeFacts result_facts(const InputFacts& inputs, std::size_t /*output*/) const override {
    return without_axes(inputs[0], axes().find_constant(inputs));
  }
};

class Unsqueeze final : public AxesView {
 public:
  using AxesView::AxesView;

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    const Tensor& listed = axes().required(inputs);
    const std::int64_t rank = inputs[0].rank() + listed.size();
    if (rank > limits::kMaxRank) fail("rank ", rank, " is past the limit of ", limits::kMaxRank);
    const Ints added = normalize_axes(integers_of(listed), rank);
    Shape shape(rank, 1);
    auto next = inputs[0].shape().begin();
    for (std::int64_t axis = 0; axis < rank; ++axis) {
      if (std::ranges::find(added, axis) == added.end()) shape[axis] = *next++;
    }
    return {shape};
  }

  ShapeFacts result_facts(const InputFacts& inputs, std::size_t /*output*/) const override {
    const std::int64_t added = std::ssize(axes().find_constant(inputs));
    if (!inputs[0].exact || added == 0) return {};
    return ShapeFacts::of_rank(inputs[0].min_rank + added, inputs[0].size);
  }
};

const OpRegistration kRegistration = {
    {"Identity", 1, 1, construct<Identity>}, {"Dropout", 1, 3, construct<Dropout>, 2},
    {"Reshape", 2, 2, construct<Reshape>},   {"Flatten", 1, 1, construct<Flatten>},
    {"Squeeze", 1, 2, construct<Squeeze>},   {"Unsqueeze", 1, 2, construct<Unsqueeze>},
};

}  // namespace
}  // namespace blocq

// Operators that make a tensor from a shape or a few numbers.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/dtype.h"
#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/copy.h"
#include "ops/support/numbers.h"

namespace blocq {
namespace {

class ShapeOf final : public Op {
 public:
  explicit ShapeOf(OpReader& reader)
      : start_(reader.integer("start", 0)), end_(reader.integer("end", INT64_MAX)) {}

  bool reads_only_shapes() const override { return true; }
  std::vector<DType> result_types(InputTypes /*inputs*/) const override { return {DType::Int64}; }
  std::vector<Shape> result_shapes(Inputs inputs) const override { return {Shape{length(inputs[0].rank())}}; }
  void run(Inputs inputs, Outputs outputs) const override {
    std::copy_n(inputs[0].shape().begin() + clamped(start_, inputs[0].rank()), outputs[0].size(),
                outputs[0].data<std::int64_t>());
  }

  ShapeFacts result_facts(const InputFacts& inputs, std::size_t /*output*/) const override {
    return ShapeFacts::of_rank(1, inputs[0].exact ? length(inputs[0].min_rank) : -1);
  }

 private:
  static std::int64_t clamped(std::int64_t axis, std::int64_t rank) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  }
  std::int64_t length(std::int64_t rank) const {
    return std::max<std::int64_t>(0, clamped(end_, rank) - clamped(start_, rank));
  }

  std::int64_t start_;
  std::int64_t end_;
};

class Size final : public Op {
 public:
  bool reads_only_shapes() const override { return true; }
  std::vector<DType> result_types(InputTypes /*inputs*/) const override { return {DType::Int64}; }
  std::vector<Shape> result_shapes(Inputs /*inputs*/) const override { return {Shape{}}; }
  void run(Inputs inputs, Outputs outputs) const override {
    *outputs[0].data<std::int64_t>() = inputs[0].size();
  }

  ShapeFacts result_facts(const InputFacts& /*inputs*/, std::size_t /*output*/) const override {
    return ShapeFacts::of_rank(0, 1);
  }
};

class ConstantOfShape final : public Op {
 public:
  explicit ConstantOfShape(OpReader& reader) {
    const auto* value = reader.find<Tensor>("value");
    value_ = value ? *value : make_scalar(0.0F);
    require_one_element(value_, "attribute 'value'");
  }

  bool shapes_depend_on(std::size_t /*input*/) const override { return true; }
  std::vector<DType> result_types(InputTypes inputs) const override {
    require_integer(inputs[0], "the shape");
    return {value_.type()};
  }
  std::vector<Shape> result_shapes(Inputs inputs) const override { return {integers_of(inputs[0])}; }
  void run(Inputs /*inputs*/, Outputs outputs) const override { fill(outputs[0], value_.data()); }

  ShapeFacts result_facts(const InputFacts& inputs, std::size_t /*output*/) const override {
    return ShapeFacts::of_rank(inputs[0].size);
  }

 private:
  Tensor value_;
};

class Arange final : public Op {
 public:
  // Elements are computed in float64, which is at least what stash_type can ask for.
  explicit Arange(OpReader& reader) { reader.ignore("stash_type"); }

  bool shapes_depend_on(std::size_t /*input*/) const override { return true; }
  std::vector<DType> result_types(InputTypes inputs) const override {
    require_numeric(inputs[0], "each input");
    return {common_type(inputs)};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    for (const Tensor& input : inputs) require_one_element(input, "each input");
    if (number_at(inputs[2]) == 0) fail("delta must not be 0");
    const double count =
        is_floating(inputs[0].type())
            ? std::ceil((number_at(inputs[1]) - number_at(inputs[0])) / number_at(inputs[2]))
            : integer_count(integer_at(inputs[0]), integer_at(inputs[1]), integer_at(inputs[2]));
    if (std::isnan(count)) fail("start, limit and delta must be finite");
    return {Shape{saturate<std::int64_t>(std::max(count, 0.0))}};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    if (is_floating(inputs[0].type())) return write(number_at(inputs[0]), number_at(inputs[2]), outputs[0]);
    write(integer_at(inputs[0]), integer_at(inputs[2]), outputs[0]);
  }

  ShapeFacts result_facts(const InputFacts& /*inputs*/, std::size_t /*output*/) const override {
    return ShapeFacts::of_rank(1);
  }

 private:
  static double integer_count(std::int64_t start, std::int64_t limit, std::int64_t delta) {
    if (delta > 0 ? limit <= start : limit >= start) return 0;
    const std::uint64_t distance = wrapping(std::max(start, limit)) - wrapping(std::min(start, limit));
    const std::uint64_t count = (distance - 1) / (delta > 0 ? wrapping(delta) : 0 - wrapping(delta)) + 1;
    return static_cast<double>(count);
  }

  template <class T>
  static void write(T start, T delta, Tensor& output) {
    Tensor wide = output.type() == dtype_of<T>() ? output : Tensor(dtype_of<T>(), output.shape());
    for (std::int64_t i = 0; i < wide.size(); ++i)
      wide.data<T>()[i] = Plus()(start, Times()(static_cast<T>(i), delta));
    if (wide.type() != output.type()) cast_into(wide, output);
  }
};

class EyeLike final : public Op {
 public:
  explicit EyeLike(OpReader& reader) : diagonal_(reader.integer("k", 0)) {
    if (const auto* type = reader.find<std::int64_t>("dtype")) type_ = dtype_attribute(*type, "dtype");
  }

  bool reads_only_shapes() const override { return true; }
  std::vector<DType> result_types(InputTypes inputs) const override { return {type_.value_or(inputs[0])}; }
  std::vector<Shape> result_shapes(Inputs inputs) const override {
    require_rank(inputs[0], 2);
    return {inputs[0].shape()};
  }

  void run(Inputs /*inputs*/, Outputs outputs) const override {
    Tensor& output = outputs[0];
    const std::int64_t rows = output.shape()[0];
    const std::int64_t columns = output.shape()[1];
    const std::int64_t diagonal = std::clamp(diagonal_, -rows, columns);
    const float one = 1;
    std::memset(output.data(), 0, output.byte_size());
    for (std::int64_t row = std::max<std::int64_t>(0, -diagonal); row < std::min(rows, columns - diagonal);
         ++row) {
      const std::int64_t index = row * columns + row + diagonal;
      convert(DType::Float32, &one, output.type(),
              output.data<std::byte>() + index * element_size(output.type()), 1);
    }
  }

 private:
  std::int64_t diagonal_;
  std::optional<DType> type_;
};

class OneHot final : public Op {
 public:
  explicit OneHot(OpReader& reader) : axis_(reader.integer("axis", -1)) {}

  bool shapes_depend_on(std::size_t input) const override { return input == 1; }
  std::vector<DType> result_types(InputTypes inputs) const override {
    require_numeric(inputs[0], "the indices");
    require_numeric(inputs[1], "the depth");
    return {inputs[2]};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    require_one_element(inputs[1], "the depth");
    if (inputs[2].size() != 2) fail("the values must be [off, on], but have shape ", inputs[2].shape());
    Shape shape = inputs[0].shape();
    shape.insert(shape.begin() + normalize_axis(axis_, inputs[0].rank() + 1),
                 saturate<std::int64_t>(number_at(inputs[1])));
    return {shape};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const AxisView view = view_around(outputs[0].shape(), axis_);
    const std::size_t bytes = element_size(outputs[0].type());
    fill(outputs[0], inputs[2].data());
    for (std::int64_t i = 0; i < inputs[0].size(); ++i) {
      const double given = number_at(inputs[0], i);
      auto index = saturate<std::int64_t>(given);
      if (index < 0 && spec().opset >= 11) index += view.size;
      if (index < 0 || index >= view.size || std::isnan(given)) continue;
      const std::int64_t position = view.line_start(i) + index * view.inner;
      std::memcpy(outputs[0].data<std::byte>() + position * bytes, inputs[2].data<std::byte>() + bytes,
                  bytes);
    }
  }

 private:
  std::int64_t axis_;
};

const OpRegistration kRegistration = {
    {"Shape", 1, 1, construct<ShapeOf>},
    {"Size", 1, 1, construct<Size>},
    {"ConstantOfShape", 1, 1, construct<ConstantOfShape>},
    {"Range", 3, 3, construct<Arange>},
    {"EyeLike", 1, 1, construct<EyeLike>},
    {"OneHot", 3, 3, construct<OneHot>},
};

}  // namespace
}  // namespace blocq

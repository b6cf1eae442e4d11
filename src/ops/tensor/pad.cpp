#include <algorithm>

#include "base/dtype.h"
#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/copy.h"
#include "ops/support/integer_list.h"
#include "ops/support/permuted_axes.h"

namespace blocq {
namespace {

enum class Mode : std::uint8_t { Constant, Reflect, Edge, Wrap };

/// Negative amounts crop.
struct Amounts {
  PerAxis before{};
  PerAxis after{};

  /// How many of the input's positions along `axis` remain.
  std::int64_t kept(const Shape& shape, std::size_t axis) const {
    return shape[axis] + std::min<std::int64_t>(before[axis], 0) + std::min<std::int64_t>(after[axis], 0);
  }
};

/// A box of the output that holds its final values, and grows axis by axis until it is the whole.
class FilledBox {
 public:
  /// Starts with the part of `input` that is kept.
  FilledBox(const Tensor& input, const Amounts& amounts, Tensor& output)
      : shape_(output.shape()),
        strides_(strides_of(shape_)),
        bytes_(static_cast<std::int64_t>(element_size(output.type()))),
        corner_(output.data<std::byte>()) {
    const PerAxis input_strides = strides_of(input.shape());
    const auto* source = input.data<std::byte>();
    for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
      sizes_[axis] = amounts.kept(input.shape(), axis);
      start_[axis] = std::max<std::int64_t>(amounts.before[axis], 0);
      corner_ += start_[axis] * strides_[axis] * bytes_;
      source += (start_[axis] - amounts.before[axis]) * input_strides[axis] * bytes_;
    }
    copy_strided(bytes_, std::span(sizes_).first(shape_.size()), source, input_strides, corner_, strides_);
  }

  void grow(std::size_t axis, Mode mode, const void* constant) {
    const std::int64_t size = sizes_[axis];
    const std::int64_t before = start_[axis];
    const std::int64_t end = shape_[axis] - before;
    if (mode == Mode::Reflect && size == 1) mode = Mode::Edge;
    // Reflecting and wrapping copy what is already there, so a wide border takes several rounds.
    const std::int64_t most = mode == Mode::Reflect ? size - 1 : mode == Mode::Wrap ? size : shape_[axis];
    const auto extend = [&](std::int64_t edge, std::int64_t direction, std::int64_t count) {
      const std::int64_t first = direction > 0 ? edge + 1 : edge - count;
      if (mode == Mode::Constant) return write(axis, first, count, constant, {});
      PerAxis strides = strides_;
      strides[axis] *= mode == Mode::Wrap ? 1 : mode == Mode::Reflect ? -1 : 0;
      const std::int64_t source = mode == Mode::Wrap      ? first - direction * size
                                  : mode == Mode::Reflect ? 2 * edge - first
                                                          : edge;
      write(axis, first, count, at(axis, source), strides);
    };
    for (std::int64_t edge = 0; edge > -before; edge -= most) extend(edge, -1, std::min(most, before + edge));
    for (std::int64_t edge = size - 1; edge < end - 1; edge += most)
      extend(edge, 1, std::min(most, end - 1 - edge));
    corner_ = at(axis, -before);
    sizes_[axis] = shape_[axis];
  }

 private:
  std::byte* at(std::size_t axis, std::int64_t position) const {
    return corner_ + position * strides_[axis] * bytes_;
  }

  void write(std::size_t axis, std::int64_t first, std::int64_t count, const void* source,
             const PerAxis& strides) const {
    PerAxis sizes = sizes_;
    sizes[axis] = count;
    copy_strided(bytes_, std::span(sizes).first(shape_.size()), source, strides, at(axis, first), strides_);
  }

  const Shape& shape_;
  PerAxis strides_;
  std::int64_t bytes_;
  std::byte* corner_;
  PerAxis start_{};
  PerAxis sizes_{};
};

class Pad final : public Op {
 public:
  explicit Pad(OpReader& reader)
      : mode_(static_cast<Mode>(reader.choice("mode", {"constant", "reflect", "edge", "wrap"}))),
        pads_(reader, "pads", 1, 11),
        value_(reader.opset() < 11 ? reader.number("value", 0) : 0) {}

  bool shapes_depend_on(std::size_t input) const override { return input == 1 || input == 3; }
  std::vector<DType> result_types(InputTypes inputs) const override {
    pads_.check_type(inputs);
    require_indices(type_at(inputs, 3), "axes");
    if (type_at(inputs, 2) != DType::Undefined) require_type(inputs[2], inputs[0], "constant_value");
    return {inputs[0]};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    if (inputs[2].size() > 0) require_one_element(inputs[2], "constant_value");
    normalize_axes(integers_of(inputs[3]), inputs[0].rank());
    const Amounts amounts = amounts_of(inputs);
    const Shape& given = inputs[0].shape();
    Shape shape = given;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      shape[axis] += amounts.before[axis] + amounts.after[axis];
      if (shape[axis] < 0) fail("the pads crop more than axis ", axis, " of shape ", given, " has");
      if (mode_ != Mode::Constant && shape[axis] > 0 && amounts.kept(given, axis) <= 0) {
        fail("axis ", axis, " of shape ", given, " has no elements to pad with");
      }
    }
    return {shape};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    alignas(double) std::array<std::byte, sizeof(double)> converted{};
    convert(DType::Float32, &value_, outputs[0].type(), converted.data(), 1);
    const void* constant = inputs[2].size() > 0 ? inputs[2].data() : converted.data();

    const Amounts amounts = amounts_of(inputs);
    const Shape& shape = inputs[0].shape();
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (amounts.kept(shape, axis) <= 0) return fill(outputs[0], constant);
    }
    FilledBox box(inputs[0], amounts, outputs[0]);
    for (std::size_t axis = shape.size(); axis-- > 0;) box.grow(axis, mode_, constant);
  }

  Traits traits() const override {
    return {.movement = mode_ == Mode::Constant ? Movement::Fills : Movement::Rearranges,
            .in_regions = InRegions::AsItIs,
            .keeps_rank = true,
            .fill_input = spec().opset >= 11 ? std::optional<std::size_t>(2) : std::nullopt};
  }

  std::optional<Restatement> for_permuted_axes(const Ints& order, Inputs inputs) const override {
    if (spec().opset < 11) return std::nullopt;
    Restatement result{spec(), {}};
    const bool restated = inputs[3].size() > 0 ? restate_axis_list(result, inputs, 3, 0, order)
                                               : restate_per_axis_lists(result, inputs, 1, order);
    if (!restated) return std::nullopt;
    return result;
  }

 private:
  Amounts amounts_of(Inputs inputs) const {
    const Tensor& pads = pads_.required(inputs);
    const std::int64_t count = inputs.has(3) ? inputs[3].size() : inputs[0].rank();
    if (pads.size() != 2 * count) fail("it needs ", 2 * count, " pads, but has ", pads.size());
    const auto amount = [&](std::int64_t i) {
      const std::int64_t value = integer_at(pads, i);
      if (value < -limits::kMaxElements || value > limits::kMaxElements) fail("pad ", value, " is too large");
      return value;
    };
    Amounts amounts;
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t axis =
          inputs.has(3) ? normalize_axis(integer_at(inputs[3], i), inputs[0].rank()) : i;
      amounts.before[axis] = amount(i);
      amounts.after[axis] = amount(count + i);
    }
    return amounts;
  }

  Mode mode_;
  IntegerList pads_;
  float value_;
};

const OpRegistration kRegistration = {{"Pad", 1, 4, construct<Pad>}};

}  // namespace
}  // namespace blocq

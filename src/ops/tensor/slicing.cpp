// Operators that cut tensors apart and join them.
#include <algorithm>
#include <limits>

#include "base/dtype.h"
#include "base/memory.h"
#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/support/checks.h"
#include "ops/support/copy.h"
#include "ops/support/integer_list.h"
#include "ops/support/permuted_axes.h"

namespace blocq {
namespace {

class Concat final : public Op {
 public:
  explicit Concat(OpReader& reader) : axis_(reader.required<std::int64_t>("axis")) {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    if (std::ranges::find(inputs, DType::Undefined) != inputs.end()) fail("one of its inputs is missing");
    return {common_type(inputs)};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    const std::int64_t axis = normalize_axis(axis_, inputs[0].rank());
    // As in ONNX Runtime, an input that adds nothing along the axis may have any other sizes.
    const auto adds = [&](const Tensor& input) {
      return input.rank() != inputs[0].rank() || input.shape()[axis] > 0;
    };
    const auto found = std::ranges::find_if(inputs, adds);
    const Tensor& first = found == inputs.end() || found->rank() != inputs[0].rank() ? inputs[0] : *found;
    Shape shape = first.shape();
    std::int64_t total = 0;
    for (const Tensor& input : inputs) {
      if (!adds(input)) continue;
      if (input.rank() == first.rank()) shape[axis] = input.shape()[axis];
      if (input.shape() != shape) {
        fail("shapes ", first.shape(), " and ", input.shape(), " cannot be joined along axis ", axis_);
      }
      total += shape[axis];
    }
    shape[axis] = total;
    return {shape};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const auto [outer, size, inner] = view_around(outputs[0].shape(), axis_);
    const std::size_t bytes = element_size(outputs[0].type());
    auto* next = outputs[0].data<std::byte>();
    for (const Tensor& input : inputs) {
      const std::int64_t row = input.size() / outer;
      copy_strided(bytes, std::array{outer, row}, input.data(), {row, 1}, next, {size * inner, 1});
      next += row * bytes;
    }
  }

  Traits traits() const override { return {.movement = Movement::Joins, .in_regions = InRegions::AsItIs}; }
  ShapeFacts result_facts(const InputFacts& inputs, std::size_t /*output*/) const override {
    ShapeFacts result{0, false, 0};
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const ShapeFacts part = inputs[i];
      result.min_rank = std::max(result.min_rank, part.min_rank);
      result.exact |= part.exact;
      // Sizes matter only for the pieces of a shape, and a bound keeps the sum from overflowing.
      const bool known = result.size >= 0 && part.size >= 0 && part.size <= limits::kMaxRank;
      result.size = known ? result.size + part.size : -1;
    }
    return result;
  }

 private:
  std::int64_t axis_;
};

class Split final : public Op {
 public:
  explicit Split(OpReader& reader) : axis_(reader.integer("axis", 0)), sizes_(reader, "split", 1, 13) {
    const auto outputs = static_cast<std::int64_t>(reader.output_count());
    const std::int64_t declared = reader.integer("num_outputs", outputs);
    if (declared != outputs)
      fail("attribute 'num_outputs' is ", declared, ", but it has ", outputs, " outputs");
  }

  bool shapes_depend_on(std::size_t input) const override { return input == 1; }
  std::vector<DType> result_types(InputTypes inputs) const override {
    sizes_.check_type(inputs);
    return Op::result_types(inputs);
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    const std::int64_t axis = normalize_axis(axis_, inputs[0].rank());
    std::vector<Shape> shapes = Op::result_shapes(inputs);
    const Ints sizes = part_sizes(inputs, inputs[0].shape()[axis]);
    for (std::size_t i = 0; i < shapes.size(); ++i) shapes[i][axis] = sizes[i];
    return shapes;
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const auto [outer, size, inner] = view_around(inputs[0].shape(), axis_);
    const std::size_t bytes = element_size(inputs[0].type());
    const auto* next = inputs[0].data<std::byte>();
    for (Tensor& output : outputs) {
      const std::int64_t row = output.size() / outer;
      copy_strided(bytes, std::array{outer, row}, next, {size * inner, 1}, output.data(), {row, 1});
      next += row * bytes;
    }
  }

  Traits traits() const override { return {.movement = Movement::Selects, .in_regions = InRegions::AsItIs}; }
  ShapeFacts result_facts(const InputFacts& inputs, std::size_t /*output*/) const override {
    return inputs[0].rank_only();
  }
  std::optional<Restatement> for_permuted_axes(const Ints& order, Inputs /*inputs*/) const override {
    Restatement result{spec(), {}};
    result.spec.attributes.set("axis", permuted_axes({axis_}, order)[0]);
    return result;
  }
  std::vector<Ints> corners_in_input(Inputs inputs) const override {
    const std::int64_t axis = normalize_axis(axis_, inputs[0].rank());
    std::vector<Ints> corners;
    Ints corner(inputs[0].rank());
    for (const std::int64_t size : part_sizes(inputs, inputs[0].shape()[axis])) {
      corners.push_back(corner);
      corner[axis] += size;
    }
    return corners;
  }

 private:
  Ints part_sizes(Inputs inputs, std::int64_t total) const {
    const auto parts = static_cast<std::int64_t>(spec().output_count);
    Ints sizes = integers_of(sizes_.find(inputs));
    if (sizes.empty()) {
      if (spec().opset < 18 && total % parts != 0)
        fail("size ", total, " does not split into ", parts, " equal parts");
      const std::int64_t each = divide_up(total, parts);
      for (std::int64_t i = 0; i < parts; ++i)
        sizes.push_back(std::clamp<std::int64_t>(total - i * each, 0, each));
    }
    std::int64_t sum = 0;
    for (const std::int64_t size : sizes) sum = checked_add(sum, size);
    if (std::ssize(sizes) != parts || sum != total || *std::ranges::min_element(sizes) < 0) {
      fail("sizes ", sizes, " do not split size ", total, " into ", parts, " outputs");
    }
    return sizes;
  }

  std::int64_t axis_;
  IntegerList sizes_;
};

/// The positions that a slice takes along one axis.
struct Progression {
  std::int64_t start;
  std::int64_t step;
  std::int64_t count;
};

Progression slice_axis(std::int64_t size, std::int64_t start, std::int64_t end, std::int64_t step) {
  if (step == 0) fail("a step must not be 0");
  if (size == 0) return {0, 1, 0};
  // ONNX Runtime reads the largest int32 or int64 as "to the end", also with a negative step.
  if (step < 0 &&
      (end == std::numeric_limits<std::int32_t>::max() || end == std::numeric_limits<std::int64_t>::max()))
    end = -size - 1;
  if (start < 0) start += size;
  if (end < 0) end += size;
  step = std::clamp(step, -size, size);
  start = std::clamp<std::int64_t>(start, 0, step > 0 ? size : size - 1);
  const std::int64_t distance =
      step > 0 ? std::clamp(end, start, size) - start : start - std::clamp<std::int64_t>(end, -1, start);
  return {start, step, divide_up(distance, std::abs(step))};
}

class Slice final : public Op {
 public:
  explicit Slice(OpReader& reader)
      : starts_(reader, "starts", 1, 10), ends_(reader, "ends", 2, 10), axes_(reader, "axes", 3, 10) {}

  bool shapes_depend_on(std::size_t input) const override { return input > 0; }
  std::vector<DType> result_types(InputTypes inputs) const override {
    for (const IntegerList* list : {&starts_, &ends_, &axes_, &steps_}) list->check_type(inputs);
    return {inputs[0]};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    const std::int64_t count = starts_.required(inputs).size();
    for (const Tensor* list : {&ends_.required(inputs), &axes_.find(inputs), &steps_.find(inputs)}) {
      if (list->defined() && list->size() != count) fail("starts, ends, axes and steps must be equally long");
    }
    normalize_axes(integers_of(axes_.find(inputs)), inputs[0].rank());
    Shape shape = inputs[0].shape();
    for (std::int64_t i = 0; i < count; ++i) {
      const auto [axis, taken] = entry(inputs, i);
      shape[axis] = taken.count;
    }
    return {shape};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    PerAxis strides = strides_of(inputs[0].shape());
    std::int64_t offset = 0;
    for (std::int64_t i = 0; i < starts_.find(inputs).size(); ++i) {
      const auto [axis, taken] = entry(inputs, i);
      offset += taken.start * strides[axis];
      strides[axis] *= taken.step;
    }
    const std::size_t bytes = element_size(inputs[0].type());
    copy_strided(bytes, outputs[0].shape(), inputs[0].data<std::byte>() + offset * bytes, strides,
                 outputs[0].data(), strides_of(outputs[0].shape()));
  }

  Traits traits() const override { return {.movement = Movement::Selects, .in_regions = InRegions::AsItIs}; }

  // Tracks the size of a slice of a vector, which is how exporters take a shape apart.
  ShapeFacts result_facts(const InputFacts& inputs, std::size_t /*output*/) const override {
    const ShapeFacts data = inputs[0];
    if (!data.has_rank(1) || data.size < 0) return data.rank_only();
    const Ints starts = starts_.find_constant(inputs);
    const Ints ends = ends_.find_constant(inputs);
    const Ints steps = inputs.has(4) ? steps_.find_constant(inputs) : Ints{1};
    if (starts.size() != 1 || ends.size() != 1 || steps.size() != 1 || steps[0] == 0) return data.rank_only();
    return ShapeFacts::of_rank(1, slice_axis(data.size, starts[0], ends[0], steps[0]).count);
  }

  std::optional<Restatement> for_permuted_axes(const Ints& order, Inputs inputs) const override {
    Restatement result{spec(), {}};
    if (spec().opset < 10 || !restate_axis_list(result, inputs, 3, inputs[1].size(), order))
      return std::nullopt;
    return result;
  }

  std::vector<Ints> corners_in_input(Inputs inputs) const override {
    Ints corner(inputs[0].rank());
    for (std::int64_t i = 0; i < starts_.find(inputs).size(); ++i) {
      const auto [axis, taken] = entry(inputs, i);
      if (taken.step != 1) return {};
      corner[axis] = taken.start;
    }
    return {corner};
  }

 private:
  std::pair<std::int64_t, Progression> entry(Inputs inputs, std::int64_t i) const {
    const auto read = [&](const IntegerList& list, std::int64_t otherwise) {
      return list.find(inputs).defined() ? integer_at(list.find(inputs), i) : otherwise;
    };
    const std::int64_t axis = normalize_axis(read(axes_, i), inputs[0].rank());
    return {axis, slice_axis(inputs[0].shape()[axis], read(starts_, 0), read(ends_, 0), read(steps_, 1))};
  }

  IntegerList starts_;
  IntegerList ends_;
  IntegerList axes_;
  IntegerList steps_{"steps", 4};
};

const OpRegistration kRegistration = {
    {"Concat", 1, kVariadic, construct<Concat>},
    {"Split", 1, 2, construct<Split>, kVariadic},
    {"Slice", 1, 5, construct<Slice>},
};

}  // namespace
}  // namespace blocq

// Operators that give a copy of their input with some elements replaced.
#include <algorithm>
#include <cstring>
#include <optional>

#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/math/binary_kernels.h"
#include "ops/support/cast.h"
#include "ops/support/copy.h"
#include "ops/support/numbers.h"
#include "ops/tensor/indices.h"

namespace blocq {
namespace {

/// Applies `count` updates from `source` on to the elements from `target` on.
using Update = FunctionRef<void(std::int64_t target, std::int64_t source, std::int64_t count)>;

/// Updates apply in their order, on one thread, so the last of several to one place wins.
class Scattering : public Op {
 public:
  explicit Scattering(OpReader& reader) {
    using enum BinaryFunction;
    constexpr std::array kReductions = {Add, Mul, Min, Max};
    const std::size_t choice = reader.choice("reduction", {"none", "add", "mul", "min", "max"});
    if (choice > 0) reduction_ = kReductions[choice - 1];
  }

  std::vector<DType> result_types(InputTypes inputs) const final {
    require_index_type(inputs[1]);
    require_type(inputs[2], inputs[0], "the updates");
    return {inputs[0]};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const final {
    const Shape expected = update_shape(inputs[0], inputs[1]);
    if (inputs[2].shape() != expected)
      fail("the updates must have shape ", expected, ", not ", inputs[2].shape());
    return {inputs[0].shape()};
  }

  void run(Inputs inputs, Outputs outputs) const final {
    const DType type = reduction_ ? widened_type(inputs[0].type()) : inputs[0].type();
    const std::size_t bytes = element_size(type);
    const Tensor updates = cast(inputs[2], type);
    Tensor result = type == outputs[0].type() ? outputs[0] : Tensor(type, outputs[0].shape());
    cast_into(inputs[0], result);
    const auto combine = reduction_ ? binary_kernel(*reduction_, type, type).run : nullptr;
    for_each_update(inputs[0], inputs[1], [&](std::int64_t target, std::int64_t source, std::int64_t count) {
      std::byte* to = result.data<std::byte>() + target * bytes;
      const std::byte* from = updates.data<std::byte>() + source * bytes;
      if (combine) return combine({to, 1, from, 1, to, count});
      std::memcpy(to, from, count * bytes);
    });
    if (type != outputs[0].type()) cast_into(result, outputs[0]);
  }

  Traits traits() const override { return {.keeps_rank = true}; }

 private:
  virtual Shape update_shape(const Tensor& data, const Tensor& indices) const = 0;
  virtual void for_each_update(const Tensor& data, const Tensor& indices, Update update) const = 0;

  std::optional<BinaryFunction> reduction_;
};

class ScatterElements final : public Scattering {
 public:
  explicit ScatterElements(OpReader& reader) : Scattering(reader), axis_(reader.integer("axis", 0)) {}

 private:
  Shape update_shape(const Tensor& data, const Tensor& indices) const override {
    const ElementIndices checked(data, indices, axis_);
    return indices.shape();
  }

  void for_each_update(const Tensor& data, const Tensor& indices, Update update) const override {
    const ElementIndices targets(data, indices, axis_);
    targets.walk().for_each_run(0, indices.size(), [&](const Walk::Run& run) {
      for (std::int64_t i = 0; i < run.count; ++i) update(targets.offset(run, i), run.index + i, 1);
    });
  }

  std::int64_t axis_;
};

class ScatterND final : public Scattering {
 public:
  using Scattering::Scattering;

 private:
  Shape update_shape(const Tensor& data, const Tensor& indices) const override {
    return TupleIndices(data, indices, 0).selected_shape();
  }

  void for_each_update(const Tensor& data, const Tensor& indices, Update update) const override {
    const TupleIndices targets(data, indices, 0);
    const std::int64_t size = targets.slice_size();
    const std::int64_t count = targets.count();
    for (std::int64_t i = 0; i < count; ++i) update(targets.position(i) * size, i * size, size);
  }
};

/// Writes new steps into a cache of keys or values.
class TensorScatter final : public Op {
 public:
  explicit TensorScatter(OpReader& reader)
      : axis_(reader.integer("axis", -2)), circular_(reader.choice("mode", {"linear", "circular"}) == 1) {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_indices(type_at(inputs, 2), "write_indices");
    return {common_type(inputs.first(2))};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    const Shape& cache = inputs[0].shape();
    const std::int64_t axis = normalize_axis(axis_, inputs[0].rank());
    if (axis == 0) fail("the axis must not be the batch axis");
    Shape stretched = inputs[1].shape();
    if (stretched.size() == cache.size()) stretched[axis] = std::max(stretched[axis], cache[axis]);
    if (stretched != cache)
      fail("an update of shape ", inputs[1].shape(), " does not fit a cache of shape ", cache);
    if (inputs.has(2) && inputs[2].size() != cache[0])
      fail("write_indices must have ", cache[0], " elements");
    return {cache};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    copy_elements(inputs[0], outputs[0]);
    const auto [outer, capacity, inner] = view_around(inputs[0].shape(), axis_);
    const std::int64_t steps = inputs[1].size() / (outer * inner);
    const std::size_t bytes = inner * element_size(inputs[0].type());
    for (std::int64_t row = 0; row < outer; ++row) {
      std::int64_t start = inputs.has(2) ? integer_at(inputs[2], row / (outer / inputs[2].size())) : 0;
      if (circular_) {
        start = start % capacity + capacity;
      } else if (start < 0 || start > capacity - steps) {
        fail("writing ", steps, " steps at index ", start, " leaves a cache of length ", capacity);
      }
      for (std::int64_t step = 0; step < steps; ++step) {
        std::memcpy(outputs[0].data<std::byte>() + (row * capacity + (start + step) % capacity) * bytes,
                    inputs[1].data<std::byte>() + (row * steps + step) * bytes, bytes);
      }
    }
  }

  Traits traits() const override { return {.keeps_rank = true}; }

 private:
  std::int64_t axis_;
  bool circular_;
};

const OpRegistration kRegistration = {
    {"Scatter", 3, 3, construct<ScatterElements>},
    {"ScatterElements", 3, 3, construct<ScatterElements>},
    {"ScatterND", 3, 3, construct<ScatterND>},
    {"TensorScatter", 2, 3, construct<TensorScatter>},
};

}  // namespace
}  // namespace blocq

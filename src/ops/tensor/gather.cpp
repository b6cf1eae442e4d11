#include "ops/tensor/gather.h"

#include <algorithm>
#include <cstring>

#include "base/memory.h"
#include "base/parallel.h"
#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/support/numbers.h"
#include "ops/tensor/indices.h"

namespace blocq {
namespace {

Shape gathered_shape(const Tensor& data, const Tensor& indices, std::int64_t axis) {
  Shape shape = data.shape();
  const auto position = shape.erase(shape.begin() + normalize_axis(axis, data.rank()));
  shape.insert(position, indices.shape().begin(), indices.shape().end());
  return shape;
}

void gather_into(const Tensor& data, const Tensor& indices, std::int64_t axis, Tensor& output) {
  const AxisView view = view_around(data.shape(), axis);
  const std::int64_t count = indices.size();
  with_storage_type(data.type(), [&]<class T>(T) {
    parallel_for(view.outer * count, divide_up(kElementGrain, view.inner),
                 [&](std::int64_t begin, std::int64_t end) {
                   const T* block = data.data<T>() + begin / count * view.size * view.inner;
                   for (std::int64_t slice = begin, i = begin % count; slice < end; ++slice, ++i) {
                     if (i == count) {
                       i = 0;
                       block += view.size * view.inner;
                     }
                     const T* source = block + position_at(indices, i, view.size) * view.inner;
                     std::copy_n(source, view.inner, output.data<T>() + slice * view.inner);
                   }
                 });
  });
}

class Gathering : public Op {
 public:
  std::vector<DType> result_types(InputTypes inputs) const override {
    require_index_type(inputs[1]);
    return {inputs[0]};
  }
};

class Gather final : public Gathering {
 public:
  explicit Gather(OpReader& reader) : axis_(reader.integer("axis", 0)) {}

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    return {gathered_shape(inputs[0], inputs[1], axis_)};
  }
  void run(Inputs inputs, Outputs outputs) const override {
    gather_into(inputs[0], inputs[1], axis_, outputs[0]);
  }

  Traits traits() const override { return {.movement = Movement::Selects}; }
  ShapeFacts result_facts(const InputFacts& inputs, std::size_t /*output*/) const override {
    const ShapeFacts data = inputs[0];
    const ShapeFacts indices = inputs[1];
    if (!data.exact || !indices.exact) return {};
    return ShapeFacts::of_rank(data.min_rank + indices.min_rank - 1, data.min_rank == 1 ? indices.size : -1);
  }

 private:
  std::int64_t axis_;
};

class GatherElements final : public Gathering {
 public:
  explicit GatherElements(OpReader& reader) : axis_(reader.integer("axis", 0)) {}

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    const ElementIndices checked(inputs[0], inputs[1], axis_);
    return {inputs[1].shape()};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const ElementIndices indices(inputs[0], inputs[1], axis_);
    with_storage_type(inputs[0].type(), [&]<class T>(T) {
      const T* data = inputs[0].data<T>();
      T* output = outputs[0].data<T>();
      indices.walk().in_parallel(kElementGrain, [&](const Walk::Run& run) {
        for (std::int64_t i = 0; i < run.count; ++i) output[run.index + i] = data[indices.offset(run, i)];
      });
    });
  }

  Traits traits() const override { return {.keeps_rank = true}; }

 private:
  std::int64_t axis_;
};

class GatherND final : public Gathering {
 public:
  explicit GatherND(OpReader& reader) : batch_axes_(reader.integer("batch_dims", 0)) {}

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    return {TupleIndices(inputs[0], inputs[1], batch_axes_).selected_shape()};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const TupleIndices indices(inputs[0], inputs[1], batch_axes_);
    const std::size_t bytes = indices.slice_size() * element_size(inputs[0].type());
    parallel_for(indices.count(), divide_up(kElementGrain, indices.slice_size()),
                 [&](std::int64_t begin, std::int64_t end) {
                   for (std::int64_t i = begin; i < end; ++i) {
                     std::memcpy(outputs[0].data<std::byte>() + i * bytes,
                                 inputs[0].data<std::byte>() + indices.position(i) * bytes, bytes);
                   }
                 });
  }

 private:
  std::int64_t batch_axes_;
};

const OpRegistration kRegistration = {
    {"Gather", 2, 2, construct<Gather>},
    {"GatherElements", 2, 2, construct<GatherElements>},
    {"GatherND", 2, 2, construct<GatherND>},
};

}  // namespace

Tensor gathered(const Tensor& data, const Tensor& indices, std::int64_t axis) {
  Tensor output(data.type(), gathered_shape(data, indices, axis));
  if (output.size() > 0) gather_into(data, indices, axis, output);
  return output;
}

}  // namespace blocq

// MaxPool, AveragePool, LpPool and their global forms.

#include <cmath>

#include "base/dtype.h"
#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/pool/kernels.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/shapes.h"

namespace blocq {
namespace {

bool is_global(const OpReader& reader) { return reader.type().starts_with("Global"); }

class Pool : public Op {
 public:
  explicit Pool(OpReader& reader) : window_(is_global(reader) ? Window{} : read_pool_window(reader)) {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_floating(inputs[0]);
    return {inputs[0]};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const final {
    const Shape& data = inputs[0].shape();
    const Shape output = geometry(inputs[0]).output;
    return std::vector<Shape>(spec().output_count, image_shape(data[0], data[1], output));
  }

 protected:
  Geometry geometry(const Tensor& data) const { return pool_geometry(window_, data.shape()); }

 private:
  Window window_;
};

class MaxPool final : public Pool {
 public:
  explicit MaxPool(OpReader& reader) : Pool(reader), column_major_(reader.flag("storage_order", false)) {}

  std::vector<DType> result_types(InputTypes inputs) const override {
    if (!is_8bit(inputs[0])) require_floating(inputs[0]);
    return {inputs[0], DType::Int64};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const Geometry window = geometry(inputs[0]);
    const DType type = computing_type(inputs[0].type());
    Tensor pooled = type == outputs[0].type() ? outputs[0] : Tensor(type, outputs[0].shape());
    max_pool(window, cast(inputs[0], type), pooled,
             outputs.size() > 1 ? outputs[1].data<std::int64_t>() : nullptr);
    if (type != outputs[0].type()) cast_into(pooled, outputs[0]);
    if (outputs.size() > 1 && column_major_) make_column_major(window.input, outputs[1]);
  }

  Traits traits() const override { return {.in_regions = InRegions::IfFused, .keeps_rank = true}; }

 private:
  static void make_column_major(const Shape& plane, Tensor& indices) {
    PerAxis strides{1};
    for (std::size_t axis = 0; axis < plane.size(); ++axis) strides[axis + 1] = strides[axis] * plane[axis];
    const std::int64_t size = strides[plane.size()];
    for (std::int64_t& index : std::span(indices.data<std::int64_t>(), indices.size())) {
      if (index >= 0) index = index / size * size + offset_of(index % size, plane, strides);
    }
  }

  bool column_major_;
};

class AveragePool final : public Pool {
 public:
  explicit AveragePool(OpReader& reader)
      : Pool(reader),
        divisor_(reader.flag("count_include_pad", false) ? Divisor::WithPadding : Divisor::Elements) {}

  void run(Inputs inputs, Outputs outputs) const override {
    run_in_float(computing_type(inputs[0].type()), inputs, outputs,
                 [&](Inputs in, Outputs out) { sum_pool(geometry(in[0]), divisor_, in[0], out[0]); });
  }

  Traits traits() const override { return {.in_regions = InRegions::IfFused, .keeps_rank = true}; }

 private:
  Divisor divisor_;
};

class LpPool final : public Pool {
 public:
  explicit LpPool(OpReader& reader) : Pool(reader), p_(static_cast<double>(reader.integer("p", 2))) {
    if (p_ < 1) fail("attribute 'p' is ", p_, ", but must be positive");
  }

  void run(Inputs inputs, Outputs outputs) const override {
    run_in_float(DType::Float64, inputs, outputs, [&](Inputs in, Outputs out) {
      Tensor powers = in[0].clone();
      raise(powers, p_);
      sum_pool(geometry(powers), Divisor::One, powers, out[0]);
      raise(out[0], 1 / p_);
    });
  }

  Traits traits() const override { return {.keeps_rank = true}; }

 private:
  static void raise(Tensor& values, double exponent) {
    for (double& value : std::span(values.data<double>(), values.size()))
      value = std::pow(std::abs(value), exponent);
  }

  double p_;
};

const OpRegistration kRegistration = {
    {"MaxPool", 1, 1, construct<MaxPool>, 2},
    {"AveragePool", 1, 1, construct<AveragePool>},
    {"LpPool", 1, 1, construct<LpPool>},
    {"GlobalMaxPool", 1, 1, construct<MaxPool>},
    {"GlobalAveragePool", 1, 1, construct<AveragePool>},
    {"GlobalLpPool", 1, 1, construct<LpPool>},
};

}  // namespace
}  // namespace blocq

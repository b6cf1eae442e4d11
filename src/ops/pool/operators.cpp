// MaxPool, AveragePool, LpPool, their global forms, and MaxUnpool.

#include <cmath>
#include <cstring>

#include "base/dtype.h"
#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/pool/kernels.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/shapes.h"

namespace blocq {
namespace {

Window read_pool_window(OpReader& reader) {
  Window window = Window::read(reader);
  if (window.kernel_shape.empty()) fail("attribute 'kernel_shape' is missing");
  return window;
}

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

class MaxUnpool final : public Op {
 public:
  explicit MaxUnpool(OpReader& reader)
      : window_(read_pool_window(reader)), as_onnxruntime_(reader.flag("as_onnxruntime", false)) {}

  bool shapes_depend_on(std::size_t input) const override { return input == 2; }

  std::vector<DType> result_types(InputTypes inputs) const override {
    require_floating(inputs[0]);
    require_type(inputs[1], DType::Int64, "the indices");
    require_indices(type_at(inputs, 2), "the output shape");
    return {inputs[0]};
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    if (inputs[1].shape() != inputs[0].shape()) {
      fail("the indices have shape ", inputs[1].shape(), ", but the input has shape ", inputs[0].shape());
    }
    const Shape natural = natural_shape(inputs[0].shape());
    if (!inputs.has(2)) return {natural};
    Shape shape = integers_of(inputs[2]);
    if (shape.size() != natural.size() || element_count(shape) < element_count(natural)) {
      fail("the output shape ", shape, " cannot hold the unpooled shape ", natural);
    }
    return {shape};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    Tensor& output = outputs[0];
    const Shape addressed = addressed_shape(inputs[1], output.shape());
    const std::int64_t count = element_count(addressed);
    const PerAxis strides = strides_of(output.shape());
    const std::size_t bytes = element_size(output.type());
    std::memset(output.data(), 0, output.byte_size());
    for (std::int64_t i = 0; i < inputs[0].size(); ++i) {
      const std::int64_t target =
          offset_of(normalize_index(inputs[1].data<std::int64_t>()[i], count), addressed, strides);
      std::memcpy(output.data<std::byte>() + target * bytes, inputs[0].data<std::byte>() + i * bytes, bytes);
    }
  }

 private:
  /// For MaxPool, PyTorch and ONNX Runtime, indices address the output. In ONNX's reference they address the
  /// natural shape, which is then padded at its far ends. That reading is taken if only it makes sense.
  Shape addressed_shape(const Tensor& indices, const Shape& output) const {
    const Shape natural = natural_shape(indices.shape());
    if (as_onnxruntime_ || output == natural || !std::ranges::equal(output, natural, std::greater_equal{}))
      return output;
    return !lie_in_windows(indices, output) && lie_in_windows(indices, natural) ? natural : output;
  }

  /// Whether each index, as a position in `shape`, is within the window that it was pooled from.
  bool lie_in_windows(const Tensor& indices, const Shape& shape) const {
    const Geometry geometry =
        window_.resolve_transposed(spatial_shape(indices.shape()), window_.kernel_shape);
    for (std::int64_t i = 0; i < indices.size(); ++i) {
      std::int64_t index = indices.data<std::int64_t>()[i];
      std::int64_t window = i;
      for (std::size_t axis = geometry.rank(); axis-- > 0;) {
        if (shape[axis + 2] == 0) return false;
        const std::int64_t start =
            window % geometry.input[axis] * geometry.strides[axis] - geometry.pads_begin[axis];
        const std::int64_t place = index % shape[axis + 2] - start;
        if (place < 0 || place > (geometry.kernel[axis] - 1) * geometry.dilations[axis]) return false;
        index /= shape[axis + 2];
        window /= geometry.input[axis];
      }
      if (index != window) return false;
    }
    return true;
  }

  Shape natural_shape(const Shape& data) const {
    const Geometry geometry = window_.resolve_transposed(spatial_shape(data), window_.kernel_shape);
    return image_shape(data[0], data[1], geometry.output);
  }

  Window window_;
  /// Not ONNX's: the plugin sets it, so that it never changes its host's answer.
  bool as_onnxruntime_;
};

const OpRegistration kRegistration = {
    {"MaxPool", 1, 1, construct<MaxPool>, 2},
    {"AveragePool", 1, 1, construct<AveragePool>},
    {"LpPool", 1, 1, construct<LpPool>},
    {"GlobalMaxPool", 1, 1, construct<MaxPool>},
    {"GlobalAveragePool", 1, 1, construct<AveragePool>},
    {"GlobalLpPool", 1, 1, construct<LpPool>},
    {"MaxUnpool", 2, 3, construct<MaxUnpool>},
};

}  // namespace
}  // namespace blocq

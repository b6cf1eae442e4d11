// ConvInteger, MatMulInteger, QLinearConv and QLinearMatMul.

#include "base/dtype.h"
#include "base/parallel.h"
#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/conv/kernel.h"
#include "ops/matmul/batched_product.h"
#include "ops/quantize/arithmetic.h"
#include "ops/support/cast.h"
#include "ops/support/channels.h"
#include "ops/support/checks.h"
#include "ops/support/copy.h"
#include "ops/support/grain.h"

namespace blocq {
namespace {

enum IntegerInput : std::uint8_t { kA, kB, kAZeroPoint, kBZeroPoint };
enum QLinearInput : std::uint8_t {
  kX,
  kXScale,
  kXZeroPoint,
  kW,
  kWScale,
  kWZeroPoint,
  kYScale,
  kYZeroPoint,
  kYBias
};

void check_factor(InputTypes inputs, std::size_t values, std::size_t zero_point) {
  if (!is_8bit(inputs[values])) fail("input ", values, " must be uint8 or int8, not ", inputs[values]);
  if (type_at(inputs, zero_point) == DType::Undefined) return;
  require_type(inputs[zero_point], inputs[values], str("the zero point of input ", values));
}

std::vector<DType> integer_types(InputTypes inputs) {
  check_factor(inputs, kA, kAZeroPoint);
  check_factor(inputs, kB, kBZeroPoint);
  return {DType::Int32};
}

std::vector<DType> qlinear_types(InputTypes inputs) {
  check_factor(inputs, kX, kXZeroPoint);
  check_factor(inputs, kW, kWZeroPoint);
  check_factor(inputs, kYZeroPoint, kYZeroPoint);
  for (const QLinearInput scale : {kXScale, kWScale, kYScale}) require_floating(inputs[scale], "each scale");
  if (type_at(inputs, kYBias) != DType::Undefined) require_type(inputs[kYBias], DType::Int32, "the bias");
  return {inputs[kYZeroPoint]};
}

void check_output_parameters(Inputs inputs) {
  require_one_element(inputs[kYScale], "the output's scale");
  require_one_element(inputs[kYZeroPoint], "the output's zero point");
}

void quantize_result(const Tensor& reals, Inputs inputs, Tensor& output) {
  const Quantization how{output.type(), static_cast<float>(number_at(inputs[kYScale])),
                         static_cast<std::int32_t>(integer_at(inputs[kYZeroPoint]))};
  parallel_for(output.size(), grain_for(1), [&](std::int64_t begin, std::int64_t end) {
    quantize_8bit(how, reals.data<float>() + begin, output.data<std::uint8_t>() + begin, end - begin);
  });
}

Shape checked_conv_shape(const Convolution& conv, const Tensor& data, const Tensor& data_zero_point,
                         const Tensor& weight, const Tensor& weight_zero_point) {
  Shape shape = conv.result_shape(data.shape(), weight.shape());
  if (data_zero_point.defined()) require_one_element(data_zero_point, "the input's zero point");
  require_per_channel(weight_zero_point, shape[1], "the weight's zero point");
  return shape;
}

class ConvInteger final : public Op {
 public:
  explicit ConvInteger(OpReader& reader) : conv_(Convolution::read(reader, false)) {}

  bool is_contraction() const override { return true; }
  std::int64_t macs(Inputs inputs) const override {
    return conv_.macs(inputs[kA].shape(), inputs[kB].shape());
  }
  std::vector<DType> result_types(InputTypes inputs) const override { return integer_types(inputs); }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    return {checked_conv_shape(conv_, inputs[kA], inputs[kAZeroPoint], inputs[kB], inputs[kBZeroPoint])};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    conv_.run(inputs[kA], inputs[kAZeroPoint], {inputs[kB], inputs[kBZeroPoint]}, inputs[kB].shape(),
              outputs[0]);
  }

  ShapeFacts result_facts(const InputFacts& inputs, std::size_t /*output*/) const override {
    return inputs[1].rank_only();
  }

 private:
  Convolution conv_;
};

class QLinearConv final : public Op {
 public:
  explicit QLinearConv(OpReader& reader) : conv_(Convolution::read(reader, false)) {}

  bool is_contraction() const override { return true; }
  std::int64_t macs(Inputs inputs) const override {
    return conv_.macs(inputs[kX].shape(), inputs[kW].shape());
  }
  std::vector<DType> result_types(InputTypes inputs) const override { return qlinear_types(inputs); }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    Shape shape = checked_conv_shape(conv_, inputs[kX], inputs[kXZeroPoint], inputs[kW], inputs[kWZeroPoint]);
    require_one_element(inputs[kXScale], "the input's scale");
    require_per_channel(inputs[kWScale], shape[1], "the weight's scale");
    require_bias(inputs[kYBias], shape[1]);
    check_output_parameters(inputs);
    return {shape};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    Tensor sums(DType::Int32, outputs[0].shape());
    conv_.run(inputs[kX], inputs[kXZeroPoint], {inputs[kW], inputs[kWZeroPoint]}, inputs[kW].shape(), sums);
    if (inputs.has(kYBias)) add_bias(inputs[kYBias], sums);
    Tensor reals(DType::Float32, sums.shape());
    scale_channels(sums, 1, inputs[kXScale], inputs[kWScale], {}, reals);
    quantize_result(reals, inputs, outputs[0]);
  }

  ShapeFacts result_facts(const InputFacts& inputs, std::size_t /*output*/) const override {
    return inputs[3].rank_only();
  }

 private:
  /// In unsigned arithmetic, since the sum may wrap.
  static void add_bias(const Tensor& bias, Tensor& sums) {
    const AxisView view = view_around(sums.shape(), 1);
    for (std::int64_t plane = 0; plane < view.outer * view.size; ++plane) {
      const std::uint32_t term = bias.data<std::uint32_t>()[plane % view.size];
      for (std::uint32_t& sum : std::span(sums.data<std::uint32_t>() + plane * view.inner, view.inner))
        sum += term;
    }
  }

  Convolution conv_;
};

class MatMulInteger final : public Op {
 public:
  bool is_contraction() const override { return true; }
  std::int64_t macs(Inputs inputs) const override { return product_of(inputs).macs(); }
  std::vector<DType> result_types(InputTypes inputs) const override { return integer_types(inputs); }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    const BatchedProduct product = product_of(inputs);
    product.per_row(inputs[kAZeroPoint], "the zero point of A");
    product.per_column(inputs[kBZeroPoint], "the zero point of B");
    return {product.result};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    product_of(inputs).run(inputs[kA], inputs[kAZeroPoint], inputs[kB], inputs[kBZeroPoint], outputs[0]);
  }

  ShapeFacts result_facts(const InputFacts& inputs, std::size_t /*output*/) const override {
    return ShapeFacts::of_matmul(inputs[0], inputs[1]);
  }

 private:
  static BatchedProduct product_of(Inputs inputs) { return {inputs[kA].shape(), inputs[kB].shape()}; }
};

class QLinearMatMul final : public Op {
 public:
  bool is_contraction() const override { return true; }
  std::int64_t macs(Inputs inputs) const override { return product_of(inputs).macs(); }
  std::vector<DType> result_types(InputTypes inputs) const override { return qlinear_types(inputs); }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    const BatchedProduct product = product_of(inputs);
    product.per_row(inputs[kXScale], "the scale of A");
    product.per_row(inputs[kXZeroPoint], "the zero point of A");
    product.per_column(inputs[kWScale], "the scale of B");
    product.per_column(inputs[kWZeroPoint], "the zero point of B");
    check_output_parameters(inputs);
    return {product.result};
  }

  void run(Inputs inputs, Outputs outputs) const override {
    const BatchedProduct product = product_of(inputs);
    Shape matrices = product.batch;
    matrices.insert(matrices.end(), {product.rows, product.columns});
    Tensor sums(DType::Int32, matrices);
    product.run(inputs[kX], inputs[kXZeroPoint], inputs[kW], inputs[kWZeroPoint], sums);
    const Tensor row_scales =
        spread(inputs[kXScale], product.per_row(inputs[kXScale], "the scale of A"), matrices);
    Tensor reals = spread(inputs[kWScale], product.per_column(inputs[kWScale], "the scale of B"), matrices);
    for (std::int64_t i = 0; i < reals.size(); ++i) {
      float& real = reals.data<float>()[i];
      real = static_cast<float>(sums.data<std::int32_t>()[i]) * (row_scales.data<float>()[i] * real);
    }
    quantize_result(reals, inputs, outputs[0]);
  }

  ShapeFacts result_facts(const InputFacts& inputs, std::size_t /*output*/) const override {
    return ShapeFacts::of_matmul(inputs[0], inputs[3]);
  }

 private:
  static BatchedProduct product_of(Inputs inputs) { return {inputs[kX].shape(), inputs[kW].shape()}; }

  static Tensor spread(const Tensor& scale, Shape shape, const Shape& target) {
    Tensor result(DType::Float32, target);
    broadcast_into(cast(scale, DType::Float32).reshaped(std::move(shape)), result);
    return result;
  }
};

const OpRegistration kRegistration = {
    {"ConvInteger", 2, 4, construct<ConvInteger>},
    {"MatMulInteger", 2, 4, construct<MatMulInteger>},
    {"QLinearConv", 8, 9, construct<QLinearConv>},
    {"QLinearMatMul", 8, 8, construct<QLinearMatMul>},
};

}  // namespace
}  // namespace blocq

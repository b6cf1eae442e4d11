// MatMul and Gemm.

#include <array>

#include "ir/registry.h"
#include "ir/traits.h"
#include "ops/matmul/batched_product.h"
#include "ops/matmul/tiled_product.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "ops/support/shapes.h"

namespace blocq {
namespace {

class MatrixOp : public Op {
 public:
  bool is_contraction() const final { return true; }

  std::vector<DType> result_types(InputTypes inputs) const final {
    require_numeric(common_type(inputs));
    return {inputs[0]};
  }

  void run(Inputs inputs, Outputs outputs) const final {
    const DType type = product_type(inputs[0].type());
    Tensor result = type == outputs[0].type() ? outputs[0] : Tensor(type, outputs[0].shape());
    compute(cast(inputs[0], type), cast(inputs[1], type), cast(inputs[2], type), result);
    if (type != outputs[0].type()) cast_into(result, outputs[0]);
  }

 private:
  virtual void compute(const Tensor& a, const Tensor& b, const Tensor& c, Tensor& result) const = 0;
};

class MatMul final : public MatrixOp {
 public:
  std::int64_t macs(Inputs inputs) const override {
    return BatchedProduct(inputs[0].shape(), inputs[1].shape()).macs();
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    return {BatchedProduct(inputs[0].shape(), inputs[1].shape()).result};
  }

  ShapeFacts result_facts(const InputFacts& inputs, std::size_t /*output*/) const override {
    return ShapeFacts::of_matmul(inputs[0], inputs[1]);
  }

 private:
  void compute(const Tensor& a, const Tensor& b, const Tensor& /*c*/, Tensor& result) const override {
    BatchedProduct(a.shape(), b.shape()).run(a, {}, b, {}, result);
  }
};

class Gemm final : public MatrixOp {
 public:
  explicit Gemm(OpReader& reader)
      : alpha_(reader.number("alpha", 1)),
        beta_(reader.number("beta", 1)),
        transpose_a_(reader.flag("transA", false)),
        transpose_b_(reader.flag("transB", false)) {}

  std::int64_t macs(Inputs inputs) const override {
    return saturating_multiply(inputs[0].size(), product_of(inputs[0], inputs[1]).columns);
  }

  std::vector<Shape> result_shapes(Inputs inputs) const override {
    const Product product = product_of(inputs[0], inputs[1]);
    const Shape shape = {product.rows, product.columns};
    if (inputs.has(2) && !broadcasts_to(inputs[2].shape(), shape)) {
      fail("C of shape ", inputs[2].shape(), " does not broadcast to the product's shape ", shape);
    }
    return {shape};
  }

  ShapeFacts result_facts(const InputFacts& /*inputs*/, std::size_t /*output*/) const override {
    return ShapeFacts::of_rank(2);
  }

 private:
  Product product_of(const Tensor& a, const Tensor& b) const {
    if (a.rank() != 1) require_rank(a, 2, "A");
    require_rank(b, 2, "B");
    // As in ONNX Runtime, a vector A counts as a matrix of one row.
    const std::array<std::int64_t, 2> sizes = {a.rank() == 1 ? 1 : a.shape()[0], a.shape().back()};
    const std::int64_t depth = sizes[transpose_a_ ? 0 : 1];
    if (depth != b.shape()[transpose_b_ ? 1 : 0]) {
      fail("cannot multiply A ", a.shape(), transpose_a_ ? " transposed" : "", " by B ", b.shape(),
           transpose_b_ ? " transposed" : "");
    }
    return {sizes[transpose_a_ ? 1 : 0], b.shape()[transpose_b_ ? 0 : 1], depth};
  }

  static Matrix factor(const Tensor& values, bool rows_run_along_depth) {
    const Offsets rows{values.shape().back()};
    return rows_run_along_depth ? Matrix{values, 0, rows, {1}} : Matrix{values, 0, {1}, rows};
  }

  template <class T>
  static T scaled(float factor, T value) {
    if constexpr (std::is_floating_point_v<T>) {
      return factor * value;
    } else {
      if (factor == 1) return value;
      const double real = factor * static_cast<double>(static_cast<std::int64_t>(value));
      convert(DType::Float64, &real, DType::Int64, &value, 1);
      return value;
    }
  }

  template <class T>
  void finish(const Tensor& c, Tensor& result) const {
    const PerAxis strides = broadcast_strides(c.shape(), 2);
    const bool add = c.defined() && beta_ != 0;
    T* sum = result.data<T>();
    for (std::int64_t row = 0; row < result.shape()[0]; ++row) {
      for (std::int64_t column = 0; column < result.shape()[1]; ++column, ++sum) {
        *sum = scaled(alpha_, *sum);
        if (add) *sum += scaled(beta_, c.data<T>()[row * strides[0] + column * strides[1]]);
      }
    }
  }

  void compute(const Tensor& a, const Tensor& b, const Tensor& c, Tensor& result) const override {
    multiply(product_of(a, b), factor(a, !transpose_a_), factor(b, transpose_b_), result);
    if (result.type() == DType::Float32) {
      finish<float>(c, result);
    } else if (result.type() == DType::Float64) {
      finish<double>(c, result);
    } else {
      finish<std::uint64_t>(c, result);
    }
  }

  float alpha_;
  float beta_;
  bool transpose_a_;
  bool transpose_b_;
};

const OpRegistration kRegistration = {
    {"MatMul", 2, 2, construct<MatMul>},
    {"Gemm", 2, 3, construct<Gemm>},
};

}  // namespace
}  // namespace blocq

#pragma once

#include <cstddef>
#include <optional>

#include "layout/layout.h"
#include "ops/fused/epilogue.h"
#include "ops/window.h"

// Conv, dense and matmul in the one form that every exporter's graphs are rewritten to. The sum runs over the
// reduced axes, and is exact in int32:
// clang-format off
//   sum    = sum of (data - data_zero_point) * (weight - weight_zero_point)
//   result = epilogue(float(sum) * (data_scale * weight_scale) + bias)
// clang-format on
// Data and weight are both 8-bit, or both float32, in which case there are no scales or zero points.
namespace blocq {

/// The node's inputs. All but the first two may be left out: a scale is then 1, a zero point or bias 0.
enum ContractionInput : std::uint8_t {
  kData,
  kWeight,
  /// float32, one element. Under dynamic quantization it is known only at run time. A conv whose groups have
  /// one input channel each may instead have a scale per channel, since no sum then mixes two scales.
  kDataScale,
  kDataZeroPoint,    ///< The data's type, with as many elements as kDataScale may have.
  kWeightScale,      ///< float32, one element or one per output channel.
  kWeightZeroPoint,  ///< The weight's type, one element or one per output channel.
  kBias,             ///< float32, one per output channel.
  kFirstEpilogueOperand,
};

struct ContractionParams {
  Epilogue epilogue;
  /// The result is the int32 sum itself (ConvInteger, MatMulInteger), with no scales, bias or epilogue.
  bool integer_result = false;
  /// Set once the weight input is stored packed. Shape rules then use its logical shape, not the input's.
  std::optional<Packing> packing;
};

class Contraction : public Op {
 public:
  virtual const ContractionParams& common() const = 0;
  /// The same operator with other common parameters.
  virtual OpPtr with(ContractionParams common) const = 0;

  /// The weight's logical shape, given the shape of the weight input.
  const Shape& weight_shape(const Shape& stored) const {
    // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): callers hold the tensor.
    return common().packing ? common().packing->logical_shape : stored;
  }
  /// The weight input unpacked and cropped, if it is packed.
  Tensor logical_weight(const Tensor& stored) const;

  std::vector<DType> result_types(InputTypes inputs) const override;
  bool is_contraction() const final { return true; }

 protected:
  using Op::Op;
};

struct ConvParams : ContractionParams {
  Window window;
  std::int64_t groups = 1;
  bool transposed = false;
};

/// Data is [batch, channels, 1 to 3 spatial axes]. The weight is [O, I / groups, spatial axes], with O all
/// the output channels, also when transposed; its taps stay in ONNX's order.
class FusedConv final : public Contraction {
 public:
  explicit FusedConv(ConvParams params);

  const ConvParams& params() const { return params_; }
  /// Takes the whole shapes of the data and of the logical weight.
  Geometry geometry(const Shape& data, const Shape& weight) const;

  const ContractionParams& common() const override { return params_; }
  OpPtr with(ContractionParams common) const override;
  std::vector<Shape> result_shapes(Inputs inputs) const override;
  ShapeFacts result_facts(const InputFacts& inputs, std::size_t output) const override;
  std::int64_t macs(Inputs inputs) const override;
  void run(Inputs inputs, Outputs outputs) const override;

 private:
  ConvParams params_;
};

struct DenseParams : ContractionParams {
  /// If not empty, the N columns are cut into outputs of these widths: several layers that read the same
  /// data, merged. The epilogue then has no operands.
  Ints output_widths;
};

/// Data [..., C] times a constant weight [N, C] gives [..., N].
class FusedDense final : public Contraction {
 public:
  explicit FusedDense(DenseParams params);

  const DenseParams& params() const { return params_; }

  const ContractionParams& common() const override { return params_; }
  OpPtr with(ContractionParams common) const override;
  std::vector<Shape> result_shapes(Inputs inputs) const override;
  ShapeFacts result_facts(const InputFacts& inputs, std::size_t output) const override;
  std::int64_t macs(Inputs inputs) const override;
  void run(Inputs inputs, Outputs outputs) const override;

 private:
  DenseParams params_;
};

/// [..., N] for data [..., C] and a weight [N, C]. Throws if the shapes do not fit.
Shape dense_sums_shape(Shape data, const Shape& weight);

/// ONNX's MatMul, with its broadcasting and its rules for rank 1, for a second operand that is batched or
/// known only at run time. The output channels are the last axis. It is never packed.
class FusedMatMul final : public Contraction {
 public:
  explicit FusedMatMul(ContractionParams params);

  const ContractionParams& common() const override { return params_; }
  OpPtr with(ContractionParams common) const override;
  std::vector<Shape> result_shapes(Inputs inputs) const override;
  ShapeFacts result_facts(const InputFacts& inputs, std::size_t output) const override;
  std::int64_t macs(Inputs inputs) const override;
  void run(Inputs inputs, Outputs outputs) const override;

 private:
  ContractionParams params_;
};

}  // namespace blocq

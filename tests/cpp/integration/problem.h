#pragma once

#include <string>
#include <vector>

#include "integration/random.h"
#include "ir/graph.h"
#include "ops/fused/contraction.h"

// A problem is one fused node with its inputs, its generator, and a plain loop that gives its sums.
// For a case of your own: set the shapes, call draw_operands() or set `inputs`, then draw_epilogue().
namespace blocq::test {

/// A result before scales and bias. Doubles hold every integer sum exactly.
struct Sums {
  Shape shape;
  std::vector<double> values;
  /// For float operands, the sum of the products' magnitudes, which bounds the rounding error.
  std::vector<double> magnitudes;
  /// Elements from one output channel to the next.
  std::int64_t channel_stride = 1;
};

/// An operand less its zero point. Integers stay integers, which emulators multiply far faster than doubles.
struct Centred {
  std::vector<std::int32_t> integers;
  /// Null unless the operand is float.
  const float* reals = nullptr;
};

/// Evenly spaced elements of an operand.
struct Line {
  const Centred& operand;
  std::int64_t first;
  std::int64_t step;
};

/// Adds `count` products of two lines to element `index` of the sums.
void add_products(Sums& sums, std::int64_t index, const Line& left, const Line& right, std::int64_t count);

struct OperandRecipe {
  /// Float32 for both, or an 8-bit type each.
  DType data_type = DType::UInt8;
  DType weight_type = DType::Int8;
  Fill data = Fill::Uniform;
  Fill weight = Fill::Uniform;
  bool data_zero_point = false;
  enum class ZeroPoint : std::uint8_t {
    None,
    Middle,
    PerTensor,
    PerChannel
  } weight_zero_point = ZeroPoint::None;

  static OperandRecipe random(Random& random);
};

struct Problem {
  Shape data_shape;
  Shape weight_shape;
  /// In the order of ContractionInput. Undefined if left out.
  std::vector<Tensor> inputs = std::vector<Tensor>(kFirstEpilogueOperand);
  /// The inputs besides the data and the epilogue's operands that the graph gets at run time.
  std::vector<std::size_t> run_time_inputs;
  /// The epilogue's operands that are constants after all.
  std::vector<std::size_t> constant_operands;
  ContractionParams common;
  /// Scales are powers of two and sums small, so that float arithmetic is exact and ties are frequent.
  bool dyadic = false;

  virtual ~Problem() = default;
  virtual OpPtr op() const = 0;
  virtual std::int64_t channels() const = 0;
  virtual Sums sums() const = 0;

  /// Of the data, if each may have its own scale and zero point. Otherwise 1.
  virtual std::int64_t separate_channels() const { return 1; }
  /// The shape of an operand that has a value for each output channel. Empty if the layer takes none.
  virtual Shape channel_operand_shape() const { return {}; }

  bool quantized() const { return inputs[kData].type() != DType::Float32; }
  void draw_operands(Random& random, const OperandRecipe& recipe);
  /// Scales and bias that bring the sums to a magnitude of about 4, and random steps that suit that.
  void draw_epilogue(Random& random, bool with_operands = true);
  /// The two above at random, or an integer result, and which scalars come at run time.
  void draw_all(Random& random, bool with_operands = true);
  /// The same for given kinds of operands.
  void draw_all(Random& random, OperandRecipe recipe, bool with_operands = true);

  /// One node, in region 0 if `offloaded`.
  Graph graph(bool offloaded = true) const;
  std::vector<Tensor> feeds() const;
  bool is_fed(std::size_t input) const;
  /// An input's value for an element of the result: the element's own, its channel's, or the only one.
  double input_at(std::size_t input, const Sums& sums, std::int64_t index, double if_left_out = 0) const;

 protected:
  /// The elements less their zero points. `channel_stride` says where the weight's channel changes.
  Centred centred(std::size_t operand, std::size_t zero_point, std::int64_t channel_stride = 1) const;
};

struct ConvProblem final : Problem {
  /// With explicit strides, dilations and pads, and output_padding if transposed.
  Window window;
  std::int64_t groups = 1;
  bool transposed = false;

  /// A square 2-D layer that pads by half its kernel.
  static ConvProblem square(std::int64_t in_channels, std::int64_t out_channels, std::int64_t pixels,
                            std::int64_t kernel, std::int64_t stride = 1, std::int64_t groups = 1);
  static ConvProblem random(Random& random);

  OpPtr op() const override;
  std::int64_t channels() const override { return weight_shape[0]; }
  Sums sums() const override;
  std::int64_t separate_channels() const override { return !transposed && weight_shape[1] == 1 ? groups : 1; }
  Shape channel_operand_shape() const override;
  Shape output_pixels() const;
};

struct DenseProblem final : Problem {
  Ints output_widths;

  static DenseProblem sized(std::int64_t rows, std::int64_t depth, std::int64_t columns);
  static DenseProblem random(Random& random);

  Shape channel_operand_shape() const override { return {channels()}; }
  OpPtr op() const override;
  std::int64_t channels() const override { return weight_shape[0]; }
  Sums sums() const override;
};

struct MatMulProblem final : Problem {
  static MatMulProblem sized(Shape left, Shape right);
  static MatMulProblem random(Random& random);

  OpPtr op() const override;
  std::int64_t channels() const override { return weight_shape.size() == 1 ? 1 : weight_shape.back(); }
  Sums sums() const override;
};

}  // namespace blocq::test

#include "ops/blockwise/products.h"

#include <numeric>

#include "base/dtype.h"
#include "ir/traits.h"
#include "ops/support/cast.h"
#include "ops/support/channels.h"
#include "ops/support/checks.h"
#include "ops/support/copy.h"

namespace blocq {
namespace {

enum Input : std::uint8_t { kData, kCodes, kScales, kZeroPoints, kGroups };

/// Checks only the number of elements, since quantizers write these inputs either flat or with several axes.
void require_size(const Tensor& tensor, const Shape& expected, std::string_view what) {
  if (tensor.size() != element_count(expected))
    fail(what, " has shape ", tensor.shape(), ", but the attributes call for ", expected);
}

class MatMulNBits final : public BlockQuantizedProduct {
 public:
  explicit MatMulNBits(OpReader& reader)
      : BlockQuantizedProduct(reader),
        allows_rounding_(reader.integer("accuracy_level", 0) == 4),
        bits_(checked_bits(reader.integer("bits", 4))) {
    if (block_size_ * bits_ % 8 != 0) fail("a block of ", block_size_, " codes does not fill whole bytes");
    if (reader.integer("weight_prepacked", 0) != 0) fail("its weight is packed for a GPU");
  }

  bool allows_rounding() const override { return allows_rounding_; }

  std::vector<DType> result_types(InputTypes inputs) const override {
    const DType zero_points = type_at(inputs, kZeroPoints);
    if (zero_points != DType::Undefined && zero_points != DType::UInt8)
      require_type(zero_points, inputs[kData], "zero_points, unless it is uint8,");
    require_indices(type_at(inputs, kGroups), "g_idx");
    return BlockQuantizedProduct::result_types(inputs);
  }

  BlockSource weight(Inputs inputs) const override {
    check_weight(inputs);
    BlockSource source{outputs_, inputs_, block_size_, bits_};
    source.read_codes = [codes = inputs[kCodes], bits = bits_, count = inputs_,
                         stride = blocks() * block_bytes()](std::int64_t output, std::uint8_t* row) {
      unpack_codes(codes.data<std::uint8_t>() + output * stride, bits, count, row);
    };
    source.scales = cast(inputs[kScales], DType::Float32).reshaped({outputs_, blocks()});
    if (inputs.has(kZeroPoints)) source.zero_points = zero_points_of(inputs[kZeroPoints]);
    if (inputs.has(kGroups)) apply_groups(inputs[kGroups], source);
    return source;
  }

 private:
  std::int64_t blocks() const { return divide_up(inputs_, block_size_); }
  std::int64_t block_bytes() const { return block_size_ * bits_ / 8; }
  std::int64_t zero_point_bytes() const { return divide_up(blocks() * bits_, 8); }

  void check_weight(Inputs inputs) const override {
    require_size(inputs[kCodes], {outputs_, blocks(), block_bytes()}, "B");
    require_size(inputs[kScales], {outputs_, blocks()}, "scales");
    if (inputs.has(kZeroPoints)) {
      const bool packed = inputs[kZeroPoints].type() == DType::UInt8;
      require_size(inputs[kZeroPoints], {outputs_, packed ? zero_point_bytes() : blocks()}, "zero_points");
    }
    if (inputs.has(kGroups) && inputs[kGroups].size() != blocks() * block_size_)
      require_size(inputs[kGroups], {inputs_}, "g_idx");
  }

  Tensor zero_points_of(const Tensor& given) const {
    if (given.type() != DType::UInt8) return cast(given, DType::Float32).reshaped({outputs_, blocks()});
    Tensor bytes(DType::UInt8, {outputs_, blocks()});
    for (std::int64_t output = 0; output < outputs_ && blocks() > 0; ++output) {
      unpack_codes(given.data<std::uint8_t>() + output * zero_point_bytes(), bits_, blocks(),
                   bytes.data<std::uint8_t>() + output * blocks());
    }
    return cast(bytes, DType::Float32);
  }

  /// g_idx names each input's block. Unless those are in order, each input becomes a block of its own.
  void apply_groups(const Tensor& given, BlockSource& source) const {
    Ints groups = integers_of(given);
    groups.resize(inputs_);
    bool in_order = true;
    for (std::int64_t i = 0; i < inputs_; ++i) {
      if (groups[i] < 0 || groups[i] >= blocks()) fail("g_idx names block ", groups[i], " of ", blocks());
      in_order &= groups[i] == i / block_size_;
    }
    if (in_order) return;
    source.block_size = 1;
    const OpPtr gather = make_op("Gather", {{"axis", 1}});
    for (Tensor* parameters : {&source.scales, &source.zero_points}) {
      if (parameters->defined())
        *parameters = gather->evaluate(std::vector{*parameters, make_tensor({inputs_}, groups)})[0];
    }
  }

  bool allows_rounding_;
  int bits_;
};

/// The weight is quantized as one flat array, so a block may span two outputs. A byte's first code is its
/// upper half.
class MatMulBnb4 final : public BlockQuantizedProduct {
 public:
  explicit MatMulBnb4(OpReader& reader)
      : BlockQuantizedProduct(reader), transposed_(!reader.flag("transB", true)) {
    const std::int64_t type = reader.required<std::int64_t>("quant_type");
    if (type != 0 && type != 1) fail("attribute 'quant_type' is ", type, ", but must be 0 (FP4) or 1 (NF4)");
    codebook_ = type == 0 ? BlockFormat::Codebook::Fp4 : BlockFormat::Codebook::Nf4;
    reader.ignore("training_mode");
  }

  bool is_transposed() const override { return transposed_; }

  BlockSource weight(Inputs inputs) const override {
    check_weight(inputs);
    BlockSource source{outputs_, inputs_, std::gcd(inputs_, block_size_), 4, codebook_};
    source.read_codes = [codes = inputs[kCodes], count = inputs_](std::int64_t output, std::uint8_t* row) {
      for (std::int64_t i = output * count; i < (output + 1) * count; ++i)
        *row++ = codes.data<std::uint8_t>()[i / 2] >> (i % 2 == 0 ? 4 : 0) & 15;
    };
    const Tensor largest = cast(inputs[kScales], DType::Float32);
    source.scales = Tensor(DType::Float32, {outputs_, source.blocks()});
    for (std::int64_t i = 0; i < source.scales.size(); ++i)
      source.scales.data<float>()[i] = largest.data<float>()[i * source.block_size / block_size_];
    return source;
  }

 private:
  void check_weight(Inputs inputs) const override {
    const std::int64_t count = element_count({outputs_, inputs_});
    require_size(inputs[kCodes], {divide_up(count, 2)}, "B");
    require_size(inputs[kScales], {divide_up(count, block_size_)}, "absmax");
  }

  bool transposed_;
  BlockFormat::Codebook codebook_ = BlockFormat::Codebook::Fp4;
};

const OpRegistration kRegistration = {
    {"MatMulBnb4", 3, 3, construct<MatMulBnb4>, 1, kMicrosoftDomain},
    {"MatMulNBits", 3, 6, construct<MatMulNBits>, 1, kMicrosoftDomain},
};

}  // namespace

BlockQuantizedProduct::BlockQuantizedProduct(OpReader& reader)
    : outputs_(size_attribute(reader, "N", 0)),
      inputs_(size_attribute(reader, "K", 0)),
      block_size_(size_attribute(reader, "block_size", 1)) {}

std::vector<DType> BlockQuantizedProduct::result_types(InputTypes inputs) const {
  require_floating(inputs[kData], "A");
  if (inputs[kData] == DType::Float64) fail("float64 is not supported");
  require_type(inputs[kCodes], DType::UInt8, "B");
  require_type(inputs[kScales], inputs[kData], "the scales");
  if (type_at(inputs, kBiasInput) != DType::Undefined)
    require_type(inputs[kBiasInput], inputs[kData], "the bias");
  return {inputs[kData]};
}

std::vector<Shape> BlockQuantizedProduct::result_shapes(Inputs inputs) const {
  check_weight(inputs);
  require_bias(inputs[kBiasInput], outputs_);
  Shape shape = inputs[kData].shape();
  if (shape.empty() || shape.back() != (is_transposed() ? outputs_ : inputs_))
    fail("cannot multiply data of shape ", shape, " by a weight of shape ", Shape{outputs_, inputs_});
  shape.back() = is_transposed() ? inputs_ : outputs_;
  return {shape};
}

ShapeFacts BlockQuantizedProduct::result_facts(const InputFacts& inputs, std::size_t /*output*/) const {
  return {std::max<std::int64_t>(inputs[kData].min_rank, 1), inputs[kData].exact};
}

std::int64_t BlockQuantizedProduct::macs(Inputs inputs) const {
  return saturating_multiply(inputs[kData].size(), is_transposed() ? inputs_ : outputs_);
}

void BlockQuantizedProduct::run(Inputs inputs, Outputs outputs) const {
  Tensor weights = dequantize(weight(inputs));
  if (!is_transposed()) weights = transposed(weights, Ints{1, 0});
  Tensor result = make_op("MatMul")->evaluate(std::vector{cast(inputs[kData], DType::Float32), weights})[0];
  if (inputs.has(kBiasInput))
    result = make_op("Add")->evaluate(std::vector{result, cast(inputs[kBiasInput], DType::Float32)})[0];
  cast_into(result, outputs[0]);
}

}  // namespace blocq

// Packs weights that are quantized in blocks, or quantized while the data is not.
#include <algorithm>
#include <cstring>
#include <string_view>
#include <unordered_map>

#include "base/dtype.h"
#include "ops/blockwise/dense.h"
#include "ops/blockwise/gather.h"
#include "ops/blockwise/products.h"
#include "ops/support/cast.h"
#include "ops/support/copy.h"
#include "simplify/contractions/contraction_builder.h"
#include "simplify/rules.h"
#include "simplify/support/constants.h"
#include "simplify/support/permutation.h"

namespace blocq {
namespace {

/// Keeps packed matrices side by side, so that even small ones lie in huge pages, and each only once, so that
/// a tied embedding is the output head's own bytes.
class MatrixStore {
 public:
  ValueId add(const GraphView& graph, Patch& patch, const std::string& name, const Tensor& stored) {
    const std::size_t hash = std::hash<std::string_view>()({stored.data<char>(), stored.byte_size()});
    ValueId& id = by_hash_.try_emplace(hash, kNoValue).first->second;
    const Tensor* earlier = graph.constant(id);
    if (!earlier || earlier->shape() != stored.shape() || !same_elements(*earlier, stored))
      id = patch.constant(name, placed(stored));
    return id;
  }

 private:
  static constexpr std::size_t kLargestSlab = 16 << 20;

  Tensor placed(const Tensor& stored) {
    const std::size_t bytes = round_up(stored.byte_size(), kCacheLine);
    if (bytes > kLargestSlab / 8) return stored;
    if (used_ + bytes > size_) {
      size_ = std::clamp(2 * size_, bytes, kLargestSlab);
      slab_ = allocate(size_);
      used_ = 0;
    }
    std::byte* place = slab_.get() + std::exchange(used_, used_ + bytes);
    std::memcpy(place, stored.data(), stored.byte_size());
    return Tensor::view(stored.type(), stored.shape(), place, slab_);
  }

  std::unordered_map<std::size_t, ValueId> by_hash_;
  std::shared_ptr<std::byte> slab_;
  std::size_t size_ = 0;
  std::size_t used_ = 0;
};

/// A node's inputs with those left out that `is_weight` does not name. Empty if one of the others is no
/// constant.
std::optional<std::vector<Tensor>> weight_inputs(const GraphView& graph, const Node& node,
                                                 bool (*is_weight)(std::size_t)) {
  Node parts{node.op, node.inputs};
  for (std::size_t i = 0; i < parts.inputs.size(); ++i) {
    if (!is_weight(i)) parts.inputs[i] = kNoValue;
  }
  return constant_inputs(graph, parts);
}

/// The integers of a constant matrix [outputs, inputs], with float32 parameters [outputs, blocks].
struct QuantizedMatrix {
  /// May have more columns than there are inputs.
  Tensor codes;
  Tensor scales;
  Tensor zero_points;
  std::int64_t inputs = 0;
  std::int64_t block_size = 0;
};

/// A DequantizeLinear of a constant matrix, if its scales suit a product over the axis `summed`. One scale
/// for a whole row stands for a block as long as that.
std::optional<QuantizedMatrix> matrix_of(const GraphView& graph, const Node& dequantize,
                                         std::int64_t summed) {
  const auto inputs = constant_inputs(graph, dequantize);
  if (!inputs) return std::nullopt;
  const Tensor& codes = inputs->front();
  if (codes.rank() != 2 || codes.size() == 0 || element_size(codes.type()) != 1) return std::nullopt;
  dequantize.op->result_shapes(*inputs);

  const std::int64_t block_size = integer_attribute(dequantize, "block_size", 0);
  const bool one_scale = inputs->at(1).size() == 1;
  const bool in_blocks = block_size > 0 && !one_scale;
  if (!one_scale && ((integer_attribute(dequantize, "axis", 1) + 2) % 2 == summed) != in_blocks)
    return std::nullopt;
  const std::int64_t depth = codes.shape()[summed];
  const std::int64_t block = in_blocks ? std::min(block_size, depth) : depth;
  const auto by_output = [&](const Tensor& matrix) {
    return summed == 0 ? transposed(matrix, Ints{1, 0}) : matrix;
  };
  const auto parameters = [&](const Tensor& given) {
    Tensor all(DType::Float32, {codes.shape()[1 - summed], divide_up(depth, block)});
    const Tensor shaped =
        in_blocks && given.size() > 1 ? by_output(given) : given.reshaped({given.size(), 1});
    broadcast_into(cast(shaped, DType::Float32), all);
    return all;
  };
  return QuantizedMatrix{by_output(codes), parameters(inputs->at(1)),
                         parameters(Inputs(*inputs).has(2) ? inputs->at(2) : make_scalar(0.0F)), depth,
                         block};
}

/// The shape of a node's result, if all its inputs but the first are constants and it accepts them.
std::optional<Shape> shape_of_result(const GraphView& graph, const Node& node, const Shape& data) {
  auto inputs = weight_inputs(graph, node, [](std::size_t i) { return i > 0; });
  if (!inputs) return std::nullopt;
  inputs->front() = placeholder(DType::Float32, data);
  const Shape shape = node.op->result_shapes(*inputs)[0];
  const bool starts_at_corner =
      !node.op->is("Slice") || node.op->corners_in_input(*inputs) == std::vector<Ints>{Ints{0, 0}};
  return shape.size() == 2 && starts_at_corner ? std::optional(shape) : std::nullopt;
}

/// How tools that lack blocks spell them: one block in each row, dequantized row by row, reshaped to
/// [outputs, inputs], and perhaps cut where the last block is short.
std::optional<QuantizedMatrix> matrix_of_block_rows(const GraphView& graph, ValueId weight) {
  const Node* slice = graph.producer(weight, "Slice");
  const Node* reshape = graph.producer(slice ? slice->inputs[0] : weight, "Reshape");
  const Node* dequantize = reshape ? graph.producer(reshape->inputs[0], "DequantizeLinear") : nullptr;
  auto matrix = dequantize ? matrix_of(graph, *dequantize, 1) : std::nullopt;
  if (!matrix || matrix->block_size != matrix->inputs) return std::nullopt;
  const auto padded = shape_of_result(graph, *reshape, matrix->codes.shape());
  const auto shape = padded && slice ? shape_of_result(graph, *slice, *padded) : padded;
  if (!shape || shape->front() != padded->front() ||
      round_up(shape->back(), matrix->block_size) != padded->back())
    return std::nullopt;
  const Shape parameters = {shape->front(), padded->back() / matrix->block_size};
  return QuantizedMatrix{matrix->codes.reshaped(*padded), matrix->scales.reshaped(parameters),
                         matrix->zero_points.reshaped(parameters), shape->back(), matrix->block_size};
}

BlockSource source_of(const QuantizedMatrix& matrix) {
  // Tools also keep narrow codes in whole bytes.
  const bool is_signed = range_of(matrix.codes.type()).lowest < 0;
  const auto offset_for = [&](int bits) { return is_signed ? 1 << (bits - 1) : 0; };
  const auto fits = [&](int bits) {
    const auto is_within = [&](int code) {
      return static_cast<std::uint8_t>(code + offset_for(bits)) >> bits == 0;
    };
    return std::ranges::all_of(matrix.codes.elements<std::uint8_t>(), is_within);
  };
  const int bits = fits(2) ? 2 : !is_8bit(matrix.codes.type()) || fits(4) ? 4 : 8;
  const int offset = offset_for(bits);
  BlockSource source{matrix.codes.shape()[0], matrix.inputs, matrix.block_size, bits};
  // One scale for a long row is repeated, so that fast precision rounds the data in pieces of this size.
  constexpr std::int64_t kPieceOfRow = 128;
  if (source.blocks() == 1) source.block_size = std::min(source.inputs, kPieceOfRow);
  source.scales = Tensor(DType::Float32, {source.outputs, source.blocks()});
  source.zero_points = Tensor(DType::Float32, source.scales.shape());
  broadcast_into(matrix.scales, source.scales);
  broadcast_into(matrix.zero_points, source.zero_points);
  for (float& zero_point : std::span(source.zero_points.data<float>(), source.zero_points.size()))
    zero_point += static_cast<float>(offset);
  source.read_codes = [rows = matrix.codes, count = matrix.inputs, offset](std::int64_t output,
                                                                           std::uint8_t* row) {
    const std::uint8_t* first = rows.data<std::uint8_t>() + output * rows.shape()[1];
    std::transform(first, first + count, row,
                   [&](int code) { return static_cast<std::uint8_t>(code + offset); });
  };
  return source;
}

class BlockWeights {
 public:
  Outcome operator()(const GraphView& graph, const Node& node) {
    if (const auto* gather = node.as<GatherBlockQuantized>()) return fuse_gather(graph, node, *gather);
    if (graph.type_of(node.outputs[0]) != DType::Float32) return {};
    if (const auto* product = node.as<BlockQuantizedProduct>()) return fuse_product(graph, node, *product);
    return is_any(*node.op, {"MatMul", "Gemm"}) ? fuse_dequantized(graph, node) : Outcome();
  }

 private:
  Outcome fuse_gather(const GraphView& graph, const Node& node, const GatherBlockQuantized& op) {
    const auto inputs =
        weight_inputs(graph, node, [](std::size_t i) { return i != GatherBlockQuantized::kIndices; });
    const auto source = inputs ? op.rows(*inputs) : std::nullopt;
    if (!source || !source->is_packable()) return {};
    Patch patch(graph);
    const auto [format, stored] = pack(*source);
    const ValueId table = store_.add(graph, patch, graph.name_of(node.inputs[0]), stored);
    ValueId rows = patch.add(node, std::make_shared<BlockGather>(format), {table, node.inputs[1]});
    if (const DType type = graph.type_of(node.outputs[0]); type != DType::Float32)
      rows = patch.add(node, make_op("Cast", {{"to", static_cast<std::int64_t>(type)}}), {rows});
    patch.replace(node.outputs[0], rows);
    return patch;
  }

  Outcome fuse_product(const GraphView& graph, const Node& node, const BlockQuantizedProduct& op) {
    const auto inputs = weight_inputs(
        graph, node, [](std::size_t i) { return i != 0 && i != BlockQuantizedProduct::kBiasInput; });
    if (!inputs) return declined("its weight is not a constant");
    const BlockSource source = op.weight(*inputs);
    const std::string& name = graph.name_of(node.inputs[1]);
    const ValueId bias = node.input(BlockQuantizedProduct::kBiasInput);
    Patch patch(graph);
    ValueId result = kNoValue;
    if (source.is_packable() && !op.is_transposed()) {
      result = add_dense(graph, patch, node, name, source, op.allows_rounding(), node.inputs[0], bias);
    } else {
      const Tensor weight =
          op.is_transposed() ? dequantize(source) : transposed(dequantize(source), Ints{1, 0});
      result = patch.add(node, make_op("MatMul"), {node.inputs[0], patch.constant(name, weight)});
      if (bias != kNoValue) result = patch.add(node, make_op("Add"), {result, bias});
    }
    patch.replace(node.outputs[0], result);
    return patch;
  }

  Outcome fuse_dequantized(const GraphView& graph, const Node& node) {
    ValueId weight = node.inputs[1];
    std::int64_t summed = integer_attribute(node, "transB", 0) != 0 ? 1 : 0;
    if (const Node* swap = graph.producer(weight, "Transpose");
        swap && permutation_of(graph, *swap) == Ints{1, 0}) {
      weight = swap->inputs[0];
      summed = 1 - summed;
    }
    const Node* dequantize = graph.producer(weight, "DequantizeLinear");
    const ShapeFacts data_facts = graph.facts(node.inputs[0]);
    if (node.op->is("Gemm") && data_facts.exact && data_facts.min_rank != 2) return {};
    const auto matrix = dequantize    ? matrix_of(graph, *dequantize, summed)
                        : summed == 1 ? matrix_of_block_rows(graph, weight)
                                      : std::nullopt;
    // A layer with two quantized operands and no blocks keeps the reason why it is not multiplied as
    // integers.
    if (!matrix ||
        (graph.producer(node.inputs[0], "DequantizeLinear") && matrix->block_size == matrix->inputs))
      return {};
    const BlockSource source = source_of(*matrix);
    if (!source.is_packable()) return {};

    Patch patch(graph);
    const auto times = [&](ValueId value, std::string_view attribute) {
      const float factor = float_attribute(node, attribute, 1);
      if (factor == 1) return value;
      const OpPtr multiply = make_op("Mul");
      if (const Tensor* known = patch.tensor_of(value))
        return patch.constant("bias", multiply->evaluate(std::vector{*known, make_scalar(factor)})[0]);
      return patch.add(node, multiply, {value, patch.constant("factor", make_scalar(factor))});
    };
    const ValueId data =
        node.op->is("Gemm") ? rows_of_gemm(graph, patch, node, node.inputs[0]) : node.inputs[0];
    const std::string& name = graph.name_of(dequantize ? dequantize->inputs[0] : weight);
    ValueId result = times(add_dense(graph, patch, node, name, source, false, data, kNoValue), "alpha");
    if (node.input(2) != kNoValue && float_attribute(node, "beta", 1) != 0)
      result = patch.add(node, make_op("Add"), {result, times(node.inputs[2], "beta")});
    patch.replace(node.outputs[0], result);
    return patch;
  }

  ValueId add_dense(const GraphView& graph, Patch& patch, const Node& node, const std::string& name,
                    const BlockSource& source, bool rounds_data, ValueId data, ValueId bias) {
    const auto [format, stored] = pack(source);
    std::vector<ValueId> inputs(kFirstEpilogueOperand, kNoValue);
    inputs[kData] = data;
    inputs[kWeight] = store_.add(graph, patch, name, stored);
    inputs[kBias] = bias;
    return patch.add(node, std::make_shared<FusedBlockDense>(BlockDenseParams{format, rounds_data}), inputs);
  }

  MatrixStore store_;
};

}  // namespace

Rule fuse_block_weights() { return {"block-quantized weight", BlockWeights()}; }

}  // namespace blocq

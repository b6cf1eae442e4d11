#include "simplify/contractions/quantized_matrix.h"

#include <algorithm>

#include "base/dtype.h"
#include "base/memory.h"
#include "ops/support/cast.h"
#include "ops/support/copy.h"
#include "simplify/support/constants.h"

namespace blocq {
namespace {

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

}  // namespace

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

}  // namespace blocq

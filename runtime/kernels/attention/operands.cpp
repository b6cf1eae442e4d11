#include "runtime/kernels/attention/operands.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/kernels/product/panel_product.h"
#include "simd/transpose.h"

namespace blocq::own::attention {
namespace {

using enum FusedAttention::Input;
using Layout = ScratchLayout;

/// Sets `count` elements to the encoding of a real zero.
void fill_zeros(std::byte* elements, std::int64_t count, const Encoding& encoding) {
  std::memset(elements, encoding.zero_point, count * encoding.bytes());
}

/// The Excess of rows of bytes: each row's sum, less its own zero point, times the other operand's zero
/// point.
void find_row_excess(const Problem& problem, const PanelProduct& rows, std::int64_t length,
                     const Encoding& own, const Encoding& other, std::int32_t* excess) {
  if (other.zero_point == 0) {
    std::fill_n(excess, rows.row_count, 0);
    return;
  }
  sum_rows(problem.micro, rows, length, static_cast<std::uint8_t>(own.zero_point), excess);
  for (std::int64_t i = 0; i < rows.row_count; ++i) excess[i] *= other.zero_point;
}

}  // namespace

void Operands::load(const Block& block) {
  const std::int64_t key = shape_.operands[kKey].at(block.batch, block.head);
  const std::int64_t value = shape_.operands[kValue].at(block.batch, block.head);
  if (!problem_.in_place[kKey] && std::exchange(first_key_element_, key) != key) pack_keys(key);
  if (!problem_.in_place[kValue] && std::exchange(first_value_element_, value) != value) {
    if (problem_.integer_weights) {
      pack_integer_values(value);
    } else {
      pack_rows(kValue, value, shape_.keys, scratch(&Layout::values), shape_.value_features);
    }
  }
  pack_queries(block);
}

void Operands::pack_rows(std::size_t operand, std::int64_t first, std::int64_t rows, std::byte* output,
                         std::int64_t output_stride) const {
  const AttentionShape::Strides& strides = shape_.operands[operand];
  const Encoding& from = problem_.stored[operand];
  const Encoding& to = problem_.packed[operand];
  const std::int64_t count = operand == kValue ? shape_.value_features : shape_.features;
  const auto* input = static_cast<const std::byte*>(arguments_.inputs[operand]) + first * from.bytes();
  Conversion conversion{input, strides.row, from, sequence_.operand_roundings[operand], output, output_stride,
                        to,    rows,        count};
  if (strides.column <= 1) {
    problem_.loops.convert(conversion);
  } else {
    conversion.input = scratch(&Layout::strided_row);
    conversion.rows = 1;
    for (std::int64_t row = 0; row < rows; ++row) {
      simd::transpose(from.bytes(), count, 1, input + row * strides.row * from.bytes(), strides.column,
                      scratch(&Layout::strided_row), count);
      conversion.output = output + row * output_stride * to.bytes();
      problem_.loops.convert(conversion);
    }
  }
  for (std::int64_t row = 0; count < output_stride && row < rows; ++row)
    fill_zeros(output + (row * output_stride + count) * to.bytes(), output_stride - count, to);
}

void Operands::pack_queries(const Block& block) const {
  const Encoding& encoding = problem_.packed[kQuery];
  const std::int64_t length = problem_.padded_features;
  const std::int64_t count = block.queries.size();
  std::byte* rows = scratch(&Layout::staging);
  pack_rows(kQuery, shape_.operands[kQuery].at(block.batch, block.head, block.queries.begin), count, rows,
            length);
  fill_zeros(rows + count * length * encoding.bytes(), (block.width - count) * length, encoding);
  // A step's four bytes stay together, whether they are one float or several integers.
  const std::int64_t steps = length * encoding.bytes() / kStepBytes;
  simd::transpose(kStepBytes, block.width, steps, rows, steps, scratch(&Layout::queries), block.width);
}

void Operands::pack_keys(std::int64_t first) const {
  const std::int64_t length = problem_.padded_features;
  std::byte* rows = scratch(&Layout::keys);
  pack_rows(kKey, first, shape_.keys, rows, length);
  if (!problem_.integer_scores) return;
  fill_zeros(scratch(&Layout::key_zeros), length, problem_.packed[kKey]);
  find_row_excess(problem_, {rows, length, shape_.keys}, length, problem_.packed[kKey],
                  problem_.packed[kQuery], scratch<std::int32_t>(&Layout::key_excess));
}

// The second product sums over keys, so integers need a row for each feature. One more row, of the zero
// point, makes the product give its columns' Excess too.
void Operands::pack_integer_values(std::int64_t first) const {
  const Encoding& encoding = problem_.packed[kValue];
  const std::int64_t features = shape_.value_features;
  const std::int64_t stride = problem_.value_stride;
  std::byte* rows = scratch(&Layout::values);
  for (std::int64_t key = 0; key < shape_.keys; key += kBlockQueries) {
    const std::int64_t count = std::min(kBlockQueries, shape_.keys - key);
    pack_rows(kValue, first + key * shape_.operands[kValue].row, count, scratch(&Layout::staging), features);
    simd::transpose(encoding.bytes(), count, features, scratch(&Layout::staging), features,
                    rows + key * encoding.bytes(), stride);
  }
  for (std::int64_t row = 0; problem_.padded_keys > shape_.keys && row < features; ++row)
    fill_zeros(rows + (row * stride + shape_.keys) * encoding.bytes(), problem_.padded_keys - shape_.keys,
               encoding);
  fill_zeros(rows + features * stride * encoding.bytes(), problem_.padded_keys, encoding);
  find_row_excess(problem_, {rows, stride, features}, problem_.padded_keys, encoding, problem_.weights,
                  scratch<std::int32_t>(&Layout::value_excess));
}

KeyRows Operands::floats(std::size_t operand, const Block& block) const {
  if (!problem_.in_place[operand]) {
    return operand == kKey ? KeyRows{scratch<float>(&Layout::keys), shape_.features, 1}
                           : KeyRows{scratch<float>(&Layout::values), shape_.value_features, 1};
  }
  const AttentionShape::Strides& strides = shape_.operands[operand];
  return {static_cast<const float*>(arguments_.inputs[operand]) + strides.at(block.batch, block.head),
          strides.row, strides.column};
}

MaskTile Operands::mask(std::size_t step, const Block& block, Range keys) const {
  const AttentionShape::Strides& strides = shape_.masks[step];
  const ScoreStep& what = problem_.op->params().steps[step];
  const std::int64_t size = what.kind == ScoreStep::Kind::Add ? sizeof(float) : 1;
  const auto* first =
      static_cast<const std::byte*>(arguments_.inputs[kFirstStepInput + step]) +
      (strides.at(block.batch, block.head, block.queries.begin) + keys.begin * strides.column) * size;
  const std::int64_t queries = block.queries.size();
  const std::int64_t columns = strides.column == 0 ? 1 : keys.size();
  // If all queries have the same mask in this tile, one row serves. That is common, in a padding mask that an
  // exporter has expanded and in most tiles of a causal one, and checking is cheaper than transposing.
  bool alike = true;
  for (std::int64_t query = queries - 1; alike && strides.row != 0 && query > 0; --query)
    alike = std::memcmp(first, first + query * strides.row * size, columns * size) == 0;
  if (alike) return {first, strides.column, false, what};

  std::byte* tile = scratch(&Layout::mask);
  if (queries < block.width) std::memset(tile, 0, columns * block.width * size);
  simd::transpose(size, queries, columns, first, strides.row, tile, block.width);
  return {tile, strides.column * block.width, true, what};
}

void Operands::store(const Block& block, const float* result) const {
  const AttentionShape::Strides& strides = shape_.output;
  const Encoding to = encoding_of(problem_.op->params().output);
  const std::int64_t features = shape_.value_features;
  const std::int64_t queries = block.queries.size();
  auto* output = static_cast<std::byte*>(arguments_.outputs[0]) +
                 strides.at(block.batch, block.head, block.queries.begin) * to.bytes();
  const bool adjacent = strides.column <= 1;
  if (adjacent && !sequence_.output && queries == block.width)
    return simd::transpose(sizeof(float), features, queries, result, block.width, output, strides.row);

  auto* rows = scratch<float>(&Layout::staging);
  simd::transpose(sizeof(float), features, block.width, result, block.width, rows, features);
  if (adjacent)
    return problem_.loops.convert(
        {rows, features, {}, sequence_.output, output, strides.row, to, queries, features});
  std::byte* row = scratch(&Layout::strided_row);
  for (std::int64_t query = 0; query < queries; ++query) {
    problem_.loops.convert({rows + query * features, 0, {}, sequence_.output, row, 0, to, 1, features});
    simd::transpose(to.bytes(), 1, features, row, features, output + query * strides.row * to.bytes(),
                    strides.column);
  }
}

}  // namespace blocq::own::attention

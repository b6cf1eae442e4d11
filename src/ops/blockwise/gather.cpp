#include "ops/blockwise/gather.h"

#include <algorithm>

#include "base/dtype.h"
#include "base/parallel.h"
#include "ir/traits.h"
#include "ops/fused/spec.h"
#include "ops/support/cast.h"
#include "ops/support/grain.h"
#include "ops/support/shapes.h"
#include "ops/tensor/indices.h"

namespace blocq {
namespace {

using enum GatherBlockQuantized::Input;

std::unique_ptr<Op> read_block_gather(OpReader& reader) {
  return std::make_unique<BlockGather>(BlockFormat::read(reader));
}

const OpRegistration kRegistration = {
    {"GatherBlockQuantized", 3, 4, construct<GatherBlockQuantized>, 1, kMicrosoftDomain},
    fused_definition("BlockGather", 2, 2, read_block_gather),
};

OpSpec spec_of(const BlockFormat& format) {
  Attributes attributes;
  format.write(attributes);
  return fused_spec("BlockGather", std::move(attributes));
}

/// Negative if the index is out of range.
std::int64_t position_or_none(const Tensor& indices, std::int64_t i, std::int64_t size) {
  const std::int64_t index = integer_at(indices, i);
  return index >= size ? -1 : index < 0 ? index + size : index;
}

/// A row of a table or of its zero points, whose rows are each padded to whole bytes.
void read_row(const Tensor& stored, int bits, std::int64_t row, std::int64_t count, std::uint8_t* codes) {
  const std::uint8_t* start = stored.data<std::uint8_t>() + row * stored.shape().back();
  if (stored.type() == DType::UInt8) return unpack_codes(start, bits, count, codes);
  const int sign = stored.type() == DType::Int4 ? 8 : 0;
  std::transform(start, start + count, codes,
                 [&](int code) { return static_cast<std::uint8_t>((code + sign) & 15); });
}

}  // namespace

GatherBlockQuantized::GatherBlockQuantized(OpReader& reader)
    : gather_axis_(reader.integer("gather_axis", 0)),
      quantize_axis_(reader.integer("quantize_axis", 1)),
      block_size_(reader.integer("block_size", 128)),
      bits_(checked_bits(reader.integer("bits", 4))) {
  if (block_size_ < 1 || block_size_ > limits::kMaxElements) fail("attribute 'block_size' is ", block_size_);
}

std::vector<DType> GatherBlockQuantized::result_types(InputTypes inputs) const {
  const DType table = inputs[kTable];
  if (table != DType::UInt8 && table != DType::UInt4 && table != DType::Int4)
    fail("the data must be uint8, uint4 or int4, not ", table);
  require_index_type(inputs[kIndices]);
  require_floating(inputs[kScales], "the scales");
  if (type_at(inputs, kZeroPoints) != DType::Undefined)
    require_type(inputs[kZeroPoints], table, "zero_points");
  return {inputs[kScales]};
}

Shape GatherBlockQuantized::table_shape(Inputs inputs) const {
  const Tensor& table = inputs[kTable];
  const std::int64_t axis = normalize_axis(quantize_axis_, table.rank());
  const std::int64_t per_byte = table.type() == DType::UInt8 ? 8 / bits_ : 1;
  Shape shape = table.shape();
  shape.at(table.rank() - 1) *= per_byte;
  Shape expected = shape;
  expected[axis] = divide_up(shape[axis], block_size_);
  if (inputs[kScales].shape() != expected)
    fail("the scales have shape ", inputs[kScales].shape(), ", but data of ", shape, " calls for ", expected);
  std::int64_t& last = expected.at(table.rank() - 1);
  last = divide_up(last, per_byte);
  if (inputs.has(kZeroPoints) && inputs[kZeroPoints].shape() != expected)
    fail("zero_points has shape ", inputs[kZeroPoints].shape(), ", but the scales call for ", expected);
  return shape;
}

std::vector<Shape> GatherBlockQuantized::result_shapes(Inputs inputs) const {
  Shape shape = table_shape(inputs);
  const Shape& indices = inputs[kIndices].shape();
  const auto axis = shape.begin() + normalize_axis(gather_axis_, std::ssize(shape));
  shape.insert(shape.erase(axis), indices.begin(), indices.end());
  return {shape};
}

ShapeFacts GatherBlockQuantized::result_facts(const InputFacts& inputs, std::size_t /*output*/) const {
  if (!inputs[kTable].exact || !inputs[kIndices].exact) return {};
  return ShapeFacts::of_rank(inputs[kTable].min_rank + inputs[kIndices].min_rank - 1);
}

Tensor GatherBlockQuantized::codes_of(const Tensor& stored, const Shape& shape) const {
  Tensor codes(DType::UInt8, shape);
  for (std::int64_t row = 0; row * shape.back() < codes.size(); ++row)
    read_row(stored, bits_, row, shape.back(), codes.data<std::uint8_t>() + row * shape.back());
  return codes;
}

Tensor GatherBlockQuantized::zero_points_of(Inputs inputs) const {
  const Shape& shape = inputs[kScales].shape();
  if (inputs.has(kZeroPoints)) return cast(codes_of(inputs[kZeroPoints], shape), DType::Float32);
  Tensor zero_points(DType::Float32, shape);
  const int usual = inputs[kTable].type() == DType::UInt4 ? 0 : 1 << (bits_of(inputs[kTable]) - 1);
  std::fill_n(zero_points.data<float>(), zero_points.size(), static_cast<float>(usual));
  return zero_points;
}

std::optional<BlockSource> GatherBlockQuantized::rows(Inputs inputs) const {
  const Shape shape = table_shape(inputs);
  if (shape.size() != 2 || normalize_axis(gather_axis_, 2) != 0 || normalize_axis(quantize_axis_, 2) != 1)
    return std::nullopt;
  BlockSource source{shape[0], shape[1], block_size_, bits_of(inputs[kTable])};
  source.read_codes = [table = inputs[kTable], bits = bits_, count = shape[1]](std::int64_t row,
                                                                               std::uint8_t* codes) {
    read_row(table, bits, row, count, codes);
  };
  source.scales = cast(inputs[kScales], DType::Float32);
  source.zero_points = zero_points_of(inputs);
  return source;
}

void GatherBlockQuantized::run(Inputs inputs, Outputs outputs) const {
  const Shape shape = table_shape(inputs);
  const Tensor codes = codes_of(inputs[kTable], shape);
  const Tensor scales = cast(inputs[kScales], DType::Float32);
  const Tensor zero_points = zero_points_of(inputs);
  const AxisView gathered = view_around(shape, gather_axis_);
  const AxisView blocked = view_around(shape, quantize_axis_);
  const std::int64_t blocks = divide_up(blocked.size, block_size_);
  const std::int64_t count = inputs[kIndices].size();
  Tensor reals = Tensor::zeros(DType::Float32, outputs[0].shape());
  for (std::int64_t slice = 0; slice < gathered.outer * count; ++slice) {
    const std::int64_t position = position_or_none(inputs[kIndices], slice % count, gathered.size);
    for (std::int64_t i = 0; position >= 0 && i < gathered.inner; ++i) {
      const std::int64_t at = (slice / count * gathered.size + position) * gathered.inner + i;
      const std::int64_t line = at / blocked.inner;
      const std::int64_t block =
          (line / blocked.size * blocks + line % blocked.size / block_size_) * blocked.inner +
          at % blocked.inner;
      reals.data<float>()[slice * gathered.inner + i] =
          (static_cast<float>(codes.data<std::uint8_t>()[at]) - zero_points.data<float>()[block]) *
          scales.data<float>()[block];
    }
  }
  cast_into(reals, outputs[0]);
}

BlockGather::BlockGather(const BlockFormat& format) : Op(spec_of(format)), format_(format) {}

std::vector<DType> BlockGather::result_types(InputTypes inputs) const {
  require_type(inputs[kTable], DType::UInt8, "the table");
  require_index_type(inputs[kIndices]);
  return {DType::Float32};
}

std::vector<Shape> BlockGather::result_shapes(Inputs inputs) const {
  format_.check(inputs[kTable]);
  Shape shape = inputs[kIndices].shape();
  shape.push_back(format_.inputs);
  return {shape};
}

ShapeFacts BlockGather::result_facts(const InputFacts& inputs, std::size_t /*output*/) const {
  return inputs[kIndices].exact ? ShapeFacts::of_rank(inputs[kIndices].min_rank + 1) : ShapeFacts{};
}

void BlockGather::run(Inputs inputs, Outputs outputs) const {
  parallel_for(inputs[kIndices].size(), grain_for(format_.inputs), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      float* row = outputs[0].data<float>() + i * format_.inputs;
      if (const std::int64_t position = position_or_none(inputs[kIndices], i, format_.outputs);
          position >= 0) {
        dequantize_row(format_, inputs[kTable].data(), position, row);
      } else {
        std::fill_n(row, format_.inputs, 0.0F);
      }
    }
  });
}

}  // namespace blocq

#include <algorithm>

#include "ir/traits.h"
#include "ops/fused/contraction_parts.h"
#include "ops/fused/spec.h"
#include "ops/support/checks.h"
#include "ops/support/copy.h"

namespace blocq {
namespace {

OpSpec spec_of(const DenseParams& params) {
  Attributes attributes;
  if (!params.output_widths.empty()) attributes.set("output_widths", params.output_widths);
  write_common(params, attributes);
  return fused_spec("FusedDense", std::move(attributes),
                    std::max<std::size_t>(params.output_widths.size(), 1));
}

std::unique_ptr<Op> read_dense(OpReader& reader) {
  const auto axes = [](std::size_t /*rank*/) { return std::string(kDenseAxes); };
  auto op =
      std::make_unique<FusedDense>(DenseParams{read_common(reader, axes), reader.integers("output_widths")});
  if (op->spec().output_count != reader.output_count()) {
    fail("it has ", reader.output_count(), " outputs, but its attributes call for ", op->spec().output_count);
  }
  return op;
}

const OpRegistration kRegistration = {fused_definition("FusedDense", 2, kVariadic, read_dense, kVariadic)};

void split_columns(const Tensor& whole, Outputs parts) {
  const std::int64_t columns = whole.shape().back();
  const std::size_t bytes = element_size(whole.type());
  const auto* source = whole.data<std::byte>();
  for (Tensor& part : parts) {
    const std::int64_t width = part.shape().back();
    copy_strided(bytes, std::array{whole.size() / columns, width}, source, {columns, 1}, part.data(),
                 {width, 1});
    source += width * bytes;
  }
}

}  // namespace

FusedDense::FusedDense(DenseParams params) : Contraction(spec_of(params)), params_(std::move(params)) {
  const Ints& widths = params_.output_widths;
  if (widths.empty()) return;
  if (std::ranges::min(widths) < 1)
    fail("attribute 'output_widths' is ", widths, ", but each must be positive");
  if (params_.epilogue.operand_count() > 0) fail("the epilogue of a merged dense cannot have operands");
}

OpPtr FusedDense::with(ContractionParams common) const {
  return std::make_shared<FusedDense>(DenseParams{std::move(common), params_.output_widths});
}

std::vector<Shape> FusedDense::result_shapes(Inputs inputs) const {
  const Shape sums = dense_sums_shape(inputs[kData].shape(), checked_weight_shape(*this, inputs));
  Shape whole = checked_result_shape(*this, inputs, sums, sums.back());
  if (params_.output_widths.empty()) return {whole};
  std::vector<Shape> shapes;
  std::int64_t total = 0;
  for (const std::int64_t width : params_.output_widths) {
    total = checked_add(total, width);
    shapes.emplace_back(whole).back() = width;
  }
  if (total != whole.back()) {
    fail("attribute 'output_widths' adds up to ", total, ", but the weight has ", whole.back(), " rows");
  }
  return shapes;
}

ShapeFacts FusedDense::result_facts(const InputFacts& inputs, std::size_t /*output*/) const {
  const ShapeFacts data = inputs[kData];
  return inputs.broadcast_from(kFirstEpilogueOperand, {std::max<std::int64_t>(data.min_rank, 1), data.exact});
}

std::int64_t FusedDense::macs(Inputs inputs) const {
  return saturating_multiply(inputs[kData].size(), weight_shape(inputs[kWeight].shape()).at(0));
}

void FusedDense::run(Inputs inputs, Outputs outputs) const {
  const Tensor& data = inputs[kData];
  const Shape shape = dense_sums_shape(data.shape(), weight_shape(inputs[kWeight].shape()));
  const auto compute = [&](Tensor& sums) {
    const std::int64_t depth = data.shape().back();
    const Ints data_zero = zero_points_of(inputs[kDataZeroPoint]);
    const Ints weight_zeros = zero_points_of(inputs[kWeightZeroPoint]);
    const Weight weight = weight_of(*this, inputs);
    const Matrix left{data, 0, {depth}, {1}, data_zero.data()};
    const Matrix right = weight.matrix(depth, weight_zeros);
    multiply({size_between(shape, 0, data.rank() - 1), shape.back(), depth}, left, right, sums);
  };
  Tensor whole = outputs.size() == 1 ? outputs[0] : Tensor(outputs[0].type(), shape);
  run_contraction(*this, inputs, shape, -1, compute, whole);
  if (outputs.size() > 1) split_columns(whole, outputs);
}

}  // namespace blocq

#include "ops/blockwise/dense.h"

#include <numeric>

#include "base/parallel.h"
#include "ir/bodies.h"
#include "ir/traits.h"
#include "ops/blockwise/rounding.h"
#include "ops/fused/apply_epilogue.h"
#include "ops/fused/spec.h"
#include "ops/support/channels.h"
#include "ops/support/checks.h"
#include "ops/support/grain.h"
#include "simd/rows.h"

namespace blocq {
namespace {

OpSpec spec_of(const BlockDenseParams& params) {
  Attributes attributes;
  params.format.write(attributes);
  if (params.rounds_data) attributes.set("rounds_data", std::int64_t{1});
  params.epilogue.write(attributes);
  return fused_spec("FusedBlockDense", std::move(attributes));
}

std::unique_ptr<Op> read_block_dense(OpReader& reader) {
  return std::make_unique<FusedBlockDense>(
      BlockDenseParams{BlockFormat::read(reader), reader.flag("rounds_data", false), Epilogue::read(reader)});
}

const OpRegistration kRegistration = {fused_definition("FusedBlockDense", 2, kVariadic, read_block_dense)};

float bias_at(Inputs inputs, std::int64_t output) {
  return inputs.has(kBias) ? inputs[kBias].data<float>()[output] : 0;
}

void multiply_floats(const BlockFormat& format, Inputs inputs, std::int64_t rows, float* sums) {
  parallel_for(format.outputs, grain_for(inputs[kData].size()), [&](std::int64_t begin, std::int64_t end) {
    Floats weights(format.inputs);
    for (std::int64_t output = begin; output < end; ++output) {
      dequantize_row(format, inputs[kWeight].data(), output, weights.data());
      for (std::int64_t row = 0; row < rows; ++row) {
        const float* data = inputs[kData].data<float>() + row * format.inputs;
        sums[row * format.outputs + output] =
            simd::dot(data, weights.data(), format.inputs) + bias_at(inputs, output);
      }
    }
  });
}

void multiply_integers(const BlockFormat& format, Inputs inputs, std::int64_t rows, float* sums) {
  const std::int64_t blocks = format.blocks();
  Tensor steps(DType::Int8, inputs[kData].shape());
  const auto start_of = [&](std::int64_t row, std::int64_t block) {
    return row * format.inputs + block * format.block_size;
  };
  std::vector<RoundedBlock> rounded;
  for (std::int64_t i = 0; i < rows * blocks; ++i) {
    const std::int64_t start = start_of(i / blocks, i % blocks);
    rounded.push_back(round_block(inputs[kData].data<float>() + start, format.inputs_of(i % blocks),
                                  steps.data<std::int8_t>() + start));
  }
  parallel_for(format.outputs, grain_for(steps.size()), [&](std::int64_t begin, std::int64_t end) {
    std::vector<std::uint8_t> codes(format.padded_block());
    for (std::int64_t output = begin; output < end; ++output) {
      for (std::int64_t block = 0; block < blocks; ++block) {
        const StoredBlock stored(format, inputs[kWeight].data(), output, block);
        stored.read_codes(codes.data());
        for (std::int64_t row = 0; row < rows; ++row) {
          const std::int8_t* data = steps.data<std::int8_t>() + start_of(row, block);
          const std::int32_t products =
              std::inner_product(data, data + format.inputs_of(block), codes.data(), 0);
          float& total = sums[row * format.outputs + output];
          total = add_block(format, products, rounded[row * blocks + block], stored.scale(),
                            stored.zero_point(), block == 0 ? bias_at(inputs, output) : total);
        }
      }
    }
  });
}

}  // namespace

FusedBlockDense::FusedBlockDense(const BlockDenseParams& params)
    : Contraction(spec_of(params)),
      format_(params.format),
      rounds_data_(params.rounds_data),
      common_{params.epilogue} {
  if (rounds_data_ && format_.codebook != BlockFormat::Codebook::Integers)
    fail("weights from a codebook cannot be multiplied as integers");
}

OpPtr FusedBlockDense::with(ContractionParams common) const {
  return std::make_shared<FusedBlockDense>(
      BlockDenseParams{format_, rounds_data_, std::move(common.epilogue)});
}

std::vector<DType> FusedBlockDense::result_types(InputTypes inputs) const {
  require_type(inputs[kData], DType::Float32, "the data");
  require_type(inputs[kWeight], DType::UInt8, "the weight");
  for (std::size_t i = kDataScale; i < kBias; ++i) {
    if (type_at(inputs, i) != DType::Undefined) fail("it has no use for input ", i);
  }
  if (type_at(inputs, kBias) != DType::Undefined) require_type(inputs[kBias], DType::Float32, "the bias");
  check_operand_types(common_.epilogue, inputs, kFirstEpilogueOperand);
  return {common_.epilogue.result_type()};
}

std::vector<Shape> FusedBlockDense::result_shapes(Inputs inputs) const {
  format_.check(inputs[kWeight]);
  require_bias(inputs[kBias], format_.outputs);
  return {shape_after(common_.epilogue,
                      dense_sums_shape(inputs[kData].shape(), {format_.outputs, format_.inputs}), inputs,
                      kFirstEpilogueOperand)};
}

ShapeFacts FusedBlockDense::result_facts(const InputFacts& inputs, std::size_t /*output*/) const {
  const ShapeFacts data = inputs[kData];
  return inputs.broadcast_from(kFirstEpilogueOperand, {std::max<std::int64_t>(data.min_rank, 1), data.exact});
}

std::int64_t FusedBlockDense::macs(Inputs inputs) const {
  return saturating_multiply(inputs[kData].size(), format_.outputs);
}

void FusedBlockDense::run(Inputs inputs, Outputs outputs) const {
  Tensor sums(DType::Float32, dense_sums_shape(inputs[kData].shape(), {format_.outputs, format_.inputs}));
  (rounds_data_ ? multiply_integers : multiply_floats)(format_, inputs, inputs[kData].size() / format_.inputs,
                                                       sums.data<float>());
  apply_epilogue(common_.epilogue, sums, std::nullopt, inputs, kFirstEpilogueOperand, outputs[0]);
}

void round_block_data(Graph& graph) {
  for (Node& node : graph.nodes) {
    const auto* op = node.as<FusedBlockDense>();
    if (!op || node.region == kNoRegion || op->format().codebook != BlockFormat::Codebook::Integers) continue;
    node.op = std::make_shared<FusedBlockDense>(BlockDenseParams{op->format(), true, op->common().epilogue});
  }
  change_bodies(graph, [](Graph& body) { round_block_data(body); });
}

}  // namespace blocq

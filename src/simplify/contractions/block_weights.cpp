// Packs weights that are quantized in blocks, or quantized while the data is not.
#include <algorithm>
#include <cstring>
#include <string_view>
#include <unordered_map>

#include "base/dtype.h"
#include "ops/blockwise/dense.h"
#include "ops/blockwise/gather.h"
#include "ops/blockwise/products.h"
#include "ops/support/copy.h"
#include "simplify/contractions/contraction_builder.h"
#include "simplify/contractions/quantized_matrix.h"
#include "simplify/rules.h"
#include "simplify/support/constants.h"
#include "simplify/support/permutation.h"

namespace blocq {
namespace {

/// Stores packed matrices in shared slabs, so that even small ones lie in huge pages. Equal matrices are
/// stored once, so a tied embedding shares its bytes with the output head.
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
      rows = patch.add(node, make_cast(type), {rows});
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
    // A layer with two quantized operands and no blocks is not weight-only. Leave it, with the reason why it
    // could not run in integers.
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

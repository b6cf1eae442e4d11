#include "runtime/report/layer.h"

#include "base/dtype.h"
#include "ops/attention/attention.h"
#include "ops/blockwise/dense.h"
#include "ops/fused/contraction.h"
#include "ops/fused/depth.h"
#include "ops/recurrent/recurrence.h"
#include "runtime/plan/lower/region.h"
#include "simplify/rules.h"

namespace blocq {
namespace {

constexpr std::string_view kMixedArithmetic = "int8+float32";

void describe_attention(const FusedAttention& op, LayerReport& layer) {
  const bool scores = op.has_integer_scores();
  const bool weights = op.has_integer_weights();
  layer.arithmetic = scores != weights ? kMixedArithmetic : scores ? "int8" : "float32";
  if (scores && weights) return;
  layer.float_reason = scores    ? "the model does not quantize both operands of its second product"
                       : weights ? "the model does not quantize both operands of its first product"
                                 : "the model does not quantize its operands";
}

void describe_block_dense(const FusedBlockDense& op, LayerReport& layer) {
  layer.arithmetic = op.rounds_data() ? "int8" : "float32";
  if (op.rounds_data()) return;
  layer.float_reason = op.format().codebook == BlockFormat::Codebook::Integers
                           ? "its data is not quantized"
                           : "its weights are floats from a codebook";
}

}  // namespace

int region_of(const Node& node, const NodeFacts& facts) {
  const bool on_fallback = facts.planned ? facts.on_fallback : !has_region_kernel(*node.op);
  return on_fallback ? kNoRegion : node.region;
}

void describe_arithmetic(const Graph& graph, const Node& node, const NodeFacts& facts, bool reads_dequantized,
                         LayerReport& layer) {
  if (const auto* attention = node.as<FusedAttention>()) return describe_attention(*attention, layer);
  if (const auto* dense = node.as<FusedBlockDense>()) return describe_block_dense(*dense, layer);
  DType data = facts.wide_sums ? DType::Float64 : graph.type_of(node.inputs[0]);
  // A Recurrence quantizes its float data itself, so its weight's type gives the arithmetic.
  if (node.as<Recurrence>()) data = graph.type_of(node.inputs[Recurrence::kWeights]);
  if (facts.rounds_to != DType::Undefined) data = facts.rounds_to;
  layer.arithmetic = to_string(is_8bit(data) ? DType::Int8 : data);
  if (!is_floating(data)) return;
  if (facts.wide_sums) {
    layer.float_reason = kWhyWideSums;
  } else if (const std::size_t start = node.reason.find(kComputedInFloat); start != std::string::npos) {
    layer.float_reason = node.reason.substr(start + kComputedInFloat.size());
  } else if (reads_dequantized && !node.reason.empty()) {
    layer.float_reason = node.reason;
  } else {
    layer.float_reason = "the model does not quantize its operands";
  }
}

std::optional<WeightReport> weight_report(const Graph& graph, const Node& node, const NodeFacts& facts) {
  if (region_of(node, facts) == kNoRegion) return std::nullopt;
  if (const auto* op = node.as<FusedBlockDense>()) {
    const BlockFormat& format = op->format();
    return WeightReport{
        graph.values[node.inputs[kWeight]].name, format.layout(),       format.layout(),
        {format.outputs, format.inputs},         format.padded_shape(), format.stored_shape()};
  }
  if (const auto* op = node.as<Recurrence>()) {
    const Value& weight = graph.values[node.inputs[Recurrence::kWeights]];
    const auto [layout, logical] = op->packing(weight.type);
    return WeightReport{weight.name,
                        layout.text(),
                        layout.text(),
                        logical,
                        layout.padded_shape(logical),
                        layout.stored_shape(logical)};
  }
  const bool is_dense = node.as<FusedDense>() != nullptr;
  if (!is_dense && !node.as<FusedConv>()) return std::nullopt;
  const Tensor* stored = graph.constant(node.inputs[kWeight]);
  if (!stored) return std::nullopt;
  const Contraction& op = *node.as<Contraction>();
  const Shape& logical = op.weight_shape(stored->shape());
  const std::optional<Packing>& packing = op.common().packing;
  const Layout layout =
      packing ? packing->layout
              : Layout::plain(is_dense ? std::string(kDenseAxes) : conv_axes(logical.size() - 2));
  return WeightReport{graph.values[node.inputs[kWeight]].name,
                      layout.text(),
                      facts.kernel_layout.empty() ? layout.text() : facts.kernel_layout,
                      logical,
                      layout.padded_shape(logical),
                      layout.stored_shape(logical)};
}

double quantized_part(const LayerReport& layer, const NodeFacts& facts) {
  if (layer.float_reason.empty()) return 1;
  if (layer.arithmetic != kMixedArithmetic) return 0;
  return facts.macs == 0 ? 0.5 : static_cast<double>(facts.integer_macs) / static_cast<double>(facts.macs);
}

}  // namespace blocq

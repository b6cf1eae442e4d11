#include "runtime/report/report.h"

#include <algorithm>

#include "base/dtype.h"
#include "ops/attention/attention.h"
#include "ops/blockwise/dense.h"
#include "ops/fused/contraction.h"
#include "ops/fused/depth.h"
#include "partition/regions.h"
#include "runtime/plan/lower/region.h"
#include "simplify/rules.h"

namespace blocq {
namespace {

constexpr std::string_view kMixedArithmetic = "int8+float32";

bool names_contraction(std::string_view type) {
  return type.find("Conv") != std::string_view::npos || type.find("MatMul") != std::string_view::npos ||
         type.ends_with("Gemm") || type.ends_with("Attention");
}

int region_of(const Node& node, const NodeFacts& facts) {
  const bool on_fallback = facts.planned ? facts.on_fallback : !has_region_kernel(*node.op);
  return on_fallback ? kNoRegion : node.region;
}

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

void describe_arithmetic(const Graph& graph, const Node& node, const NodeFacts& facts, bool reads_dequantized,
                         LayerReport& layer) {
  if (const auto* attention = node.as<FusedAttention>()) return describe_attention(*attention, layer);
  if (const auto* dense = node.as<FusedBlockDense>()) return describe_block_dense(*dense, layer);
  DType data = facts.wide_sums ? DType::Float64 : graph.type_of(node.inputs[0]);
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

class Reporter {
 public:
  Reporter(const Graph& graph, std::span<const NodeFacts> facts) : graph_(graph), facts_(facts) {}

  Explanation run() {
    for (const SourceNode& source : graph_.sources) {
      report_.nodes.push_back({source.name, source.op_type, Placement::Folded, "",
                               "it is computed at load, has no effect, or no output needs it", kNoRegion,
                               names_contraction(source.op_type)});
    }
    ranks_.assign(graph_.sources.size(), -1);
    producers_.assign(graph_.values.size(), -1);
    for (std::size_t i = 0; i < graph_.nodes.size(); ++i) {
      add_layer(graph_.nodes[i], facts_[i]);
      place_sources(graph_.nodes[i], facts_[i]);
      share_macs(graph_.nodes[i], facts_[i].macs);
    }
    report_.offloaded_mac_share = share_of_macs([](const LayerReport& layer, const NodeFacts& /*facts*/) {
      return layer.region != kNoRegion ? 1.0 : 0.0;
    });
    report_.quantized_mac_share = share_of_macs(quantized_part);
    return std::move(report_);
  }

 private:
  void add_layer(const Node& node, const NodeFacts& facts) {
    LayerReport layer{node.span.name,         node.op->spec().type, facts.kernel,
                      region_of(node, facts), facts.macs,           node.span.sources};
    for (const ValueId input : node.inputs) {
      if (input != kNoValue && producers_[input] >= 0) layer.inputs.push_back(producers_[input]);
    }
    std::ranges::sort(layer.inputs);
    layer.inputs.erase(std::unique(layer.inputs.begin(), layer.inputs.end()), layer.inputs.end());
    if (node.op->is_contraction()) {
      const auto dequantizes = [&](int input) { return graph_.nodes[input].op->is("DequantizeLinear"); };
      describe_arithmetic(graph_, node, facts, std::ranges::any_of(layer.inputs, dequantizes), layer);
    }
    if (auto weight = weight_report(graph_, node, facts)) {
      layer.weight = static_cast<int>(report_.weights.size());
      report_.weights.push_back(std::move(*weight));
    }
    layer.output_type = graph_.type_of(node.outputs[0]);
    layer.output_shape = facts.output_shape;
    for (const ValueId output : node.outputs) producers_[output] = static_cast<int>(report_.layers.size());
    report_.regions = std::max(report_.regions, node.region + 1);
    report_.layers.push_back(std::move(layer));
  }

  static std::string reason_for(const Node& node, const SourceNode& source) {
    if (node.region == kNoRegion) return node.reason.empty() ? "offloading is turned off" : node.reason;
    const std::string& name = node.span.name;
    if (name != source.name && !name.starts_with(str(source.name, "_PART_")))
      return str("fused into ", quote(name));
    if (!node.reason.empty()) return node.reason;
    return str("runs as ", node.op->spec().type, " in region ", node.region);
  }

  /// A source that became several nodes is reported by its contraction or else, so that no work is hidden, by
  /// a part that runs on the fallback.
  void place_sources(const Node& node, const NodeFacts& facts) {
    const bool offloaded = region_of(node, facts) != kNoRegion;
    const int rank = facts.folded ? 0 : node.op->is_contraction() ? 3 : offloaded ? 1 : 2;
    for (const int source : node.span.sources) {
      if (rank < ranks_[source]) continue;
      ranks_[source] = rank;
      NodeReport& report = report_.nodes[source];
      if (facts.folded) {
        report.reason = "it depends only on shapes and constants, and is computed when a plan is made";
        continue;
      }
      report.placement = offloaded ? Placement::Offloaded : Placement::Fallback;
      report.kernel = facts.kernel;
      report.reason = node.region == kNoRegion || offloaded ? reason_for(node, graph_.sources[source])
                                                            : why_on_fallback(*node.op, facts);
      report.region = region_of(node, facts);
    }
  }

  /// Merged dense layers have one width, and attention's two products nearly always one size.
  void share_macs(const Node& node, std::int64_t macs) {
    report_.total_macs += macs;
    if (!node.op->is_contraction() || node.span.sources.empty()) return;
    std::vector<int> owners = node.span.sources;
    std::erase_if(owners, [&](int source) { return !report_.nodes[source].contraction; });
    if (owners.empty()) owners = {node.span.sources.back()};
    for (std::int64_t left = std::ssize(owners); const int owner : owners) {
      const std::int64_t share = macs / left--;
      report_.nodes[owner].contraction = true;
      report_.nodes[owner].macs += share;
      macs -= share;
    }
  }

  static double quantized_part(const LayerReport& layer, const NodeFacts& facts) {
    if (layer.float_reason.empty()) return 1;
    if (layer.arithmetic != kMixedArithmetic) return 0;
    return facts.macs == 0 ? 0.5 : static_cast<double>(facts.integer_macs) / static_cast<double>(facts.macs);
  }

  /// Where no MACs could be counted, each contraction weighs the same.
  double share_of_macs(double (*part_of)(const LayerReport&, const NodeFacts&)) const {
    double all = 0;
    double counted = 0;
    for (std::size_t i = 0; i < report_.layers.size(); ++i) {
      const LayerReport& layer = report_.layers[i];
      if (layer.arithmetic.empty()) continue;
      const double weight = report_.total_macs == 0 ? 1 : static_cast<double>(layer.macs);
      all += weight;
      counted += weight * part_of(layer, facts_[i]);
    }
    return all == 0 ? 0 : counted / all;
  }

  const Graph& graph_;
  std::span<const NodeFacts> facts_;
  Explanation report_;
  std::vector<int> ranks_;
  std::vector<int> producers_;
};

}  // namespace

Explanation explain_graph(const Graph& graph, std::span<const NodeFacts> facts) {
  if (facts.size() != graph.nodes.size())
    fail("there are facts for ", facts.size(), " of ", graph.nodes.size(), " nodes");
  return Reporter(graph, facts).run();
}

void require_offload(const Graph& graph) {
  std::string listed;
  for (const Node& node : graph.nodes) {
    if (node.region != kNoRegion) continue;
    if (node.op->is_contraction())
      listed +=
          str("\n  ", describe(node), ": ", node.reason.empty() ? "offloading is turned off" : node.reason);
    for (const Node* inner : contractions_in_bodies(node))
      listed += str("\n  ", describe(*inner), ": it is in the body of ", describe(node));
  }
  if (!listed.empty()) fail("offloading is required, but these would run on the fallback:", listed);
}

void require_quantized(const Explanation& explanation, double share) {
  if (!(share >= 0 && share <= 1)) fail("require_quantized is ", share, ", but must be from 0 to 1");
  std::string listed;
  for (const LayerReport& layer : explanation.layers) {
    if (layer.float_reason.empty()) continue;
    listed += str("\n  node ", quote(layer.name), " (", printable(layer.op), ", ", layer.macs, " MACs in ",
                  layer.arithmetic, "): ", layer.float_reason);
  }
  if (listed.empty() || explanation.quantized_mac_share >= share) return;
  fail("a share of ", share, " of the MACs must be quantized, but only ", explanation.quantized_mac_share,
       " is. These run in float:", listed);
}

std::string_view to_string(Placement placement) {
  return placement == Placement::Offloaded  ? "offloaded"
         : placement == Placement::Fallback ? "fallback"
                                            : "folded";
}

}  // namespace blocq

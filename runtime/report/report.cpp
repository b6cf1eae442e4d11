#include "runtime/report/report.h"

#include <algorithm>

#include "ir/bodies.h"
#include "ops/control/captures.h"
#include "runtime/plan/lower/region.h"
#include "runtime/report/layer.h"

namespace blocq {
namespace {

bool names_contraction(std::string_view type) {
  return type.find("Conv") != std::string_view::npos || type.find("MatMul") != std::string_view::npos ||
         type.ends_with("Gemm") || type.ends_with("Attention");
}

/// The part of a report that all graphs of a model add to.
struct Totals {
  Explanation report;
  /// Per layer: the part of its work that is multiplied as integers.
  std::vector<double> quantized_parts;

  /// Where no MACs could be counted, each contraction weighs the same.
  double share_of_macs(FunctionRef<double(std::size_t layer)> part_of) const {
    double all = 0;
    double counted = 0;
    for (std::size_t i = 0; i < report.layers.size(); ++i) {
      const LayerReport& layer = report.layers[i];
      if (layer.arithmetic.empty()) continue;
      const double weight = report.total_macs == 0 ? 1 : static_cast<double>(layer.macs);
      all += weight;
      counted += weight * part_of(i);
    }
    return all == 0 ? 0 : counted / all;
  }
};

/// Reports one graph, and through further reporters its bodies.
class Reporter {
 public:
  Reporter(const Graph& graph, Totals& totals)
      : graph_(graph),
        totals_(totals),
        report_(totals.report),
        first_region_(report_.regions),
        entries_(graph.sources.size(), -1),
        ranks_(graph.sources.size(), -1),
        producers_(graph.values.size(), -1) {}

  void run(std::span<const NodeFacts> all_facts) {
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      if (entries_[i] < 0) entries_[i] = add_entry(graph_.sources[i]);
    }
    for (const Node& node : graph_.nodes)
      report_.regions = std::max(report_.regions, region_number(node.region) + 1);
    const NodeFacts unplanned;
    for (std::size_t i = 0; i < graph_.nodes.size(); ++i) {
      const Node& node = graph_.nodes[i];
      const NodeFacts& facts = all_facts.empty() ? unplanned : all_facts[i];
      std::vector<int> feeders = producers_of(node.inputs);
      for (std::size_t index = 0; const NamedBody& body : bodies_of(*node.op))
        std::ranges::copy(add_body(node, body, facts.of_body(index++)), std::back_inserter(feeders));
      add_layer(node, facts, std::move(feeders));
      place_sources(node, facts);
      share_macs(node, facts.macs);
    }
  }

 private:
  /// Outranks all the ranks in place_sources(), so that a body's report of a source is kept.
  static constexpr int kMovedIntoBody = 4;

  int add_entry(const SourceNode& source) {
    report_.nodes.push_back({source.name, source.op_type, Placement::Folded, "",
                             where_ + "it is computed at load, has no effect, or no output needs it",
                             kNoRegion, names_contraction(source.op_type)});
    return static_cast<int>(report_.nodes.size()) - 1;
  }

  NodeReport& entry(int source) { return report_.nodes[entries_[source]]; }
  int region_number(int region) const { return region == kNoRegion ? kNoRegion : first_region_ + region; }

  /// Whether `source` is reported under `node`. A node with bodies also spans the nodes that were moved into
  /// them, which the bodies report.
  bool reports(const Node& node, int source) const {
    return bodies_of(*node.op).empty() || is_part_of(node.span.name, graph_.sources[source]);
  }

  std::vector<int> producers_of(const std::vector<ValueId>& values) const {
    std::vector<int> layers;
    for (const ValueId value : values) {
      if (value != kNoValue && producers_[value] >= 0) layers.push_back(producers_[value]);
    }
    return layers;
  }

  /// Returns the layers that make the body's outputs.
  std::vector<int> add_body(const Node& node, const NamedBody& body, std::span<const NodeFacts> facts) {
    const Graph& graph = *body.graph;
    Reporter inner(graph, totals_);
    inner.where_ = str("in the ", printable(body.name), " of ", quote(node.span.name), ": ");
    // The captured values end both lists of inputs.
    for (std::int64_t i = node.op->spec().attributes.get<std::int64_t>(kCapturesAttribute, 0); i > 0; --i)
      inner.producers_[graph.inputs.end()[-i]] = producers_[node.inputs.end()[-i]];
    // A node that was moved into the body is reported once, where it runs.
    for (const int source : node.span.sources) {
      const SourceNode& outer = graph_.sources[source];
      const auto moved = std::ranges::find_if(graph.sources, [&](const SourceNode& each) {
        return is_part_of(each.name, outer) && each.op_type == outer.op_type &&
               each.op_type.ends_with("Linear");
      });
      if (moved == graph.sources.end()) continue;
      inner.entries_[moved - graph.sources.begin()] = entries_[source];
      ranks_[source] = kMovedIntoBody;
    }
    inner.run(facts);
    return inner.producers_of(graph.outputs);
  }

  void add_layer(const Node& node, const NodeFacts& facts, std::vector<int> feeders) {
    LayerReport layer{node.span.name, node.op->spec().type, facts.kernel,
                      region_number(region_of(node, facts)), facts.macs};
    for (const int source : node.span.sources) {
      if (reports(node, source)) layer.sources.push_back(entries_[source]);
    }
    std::ranges::sort(feeders);
    std::ranges::unique_copy(feeders, std::back_inserter(layer.inputs));
    if (node.op->is_contraction()) {
      const auto dequantizes = [&](int input) { return report_.layers[input].op == "DequantizeLinear"; };
      describe_arithmetic(graph_, node, facts, std::ranges::any_of(layer.inputs, dequantizes), layer);
    }
    if (auto weight = weight_report(graph_, node, facts)) {
      layer.weight = static_cast<int>(report_.weights.size());
      report_.weights.push_back(std::move(*weight));
    }
    layer.output_type = graph_.type_of(node.outputs[0]);
    layer.output_shape = facts.output_shape;
    for (const ValueId output : node.outputs) producers_[output] = static_cast<int>(report_.layers.size());
    totals_.quantized_parts.push_back(quantized_part(layer, facts));
    report_.layers.push_back(std::move(layer));
  }

  std::string reason_for(const Node& node, const SourceNode& source) const {
    if (node.region == kNoRegion) return node.reason.empty() ? "offloading is turned off" : node.reason;
    const std::string& name = node.span.name;
    if (!is_part_of(name, source)) return str("fused into ", quote(name));
    if (!node.reason.empty()) return node.reason;
    return str("runs as ", node.op->spec().type, " in region ", region_number(node.region));
  }

  /// A source that became several nodes is reported by the one of highest rank: a contraction, then a node on
  /// the fallback, so that slow work is not hidden, then an offloaded node, and last a folded one.
  void place_sources(const Node& node, const NodeFacts& facts) {
    const bool offloaded = region_of(node, facts) != kNoRegion;
    const int rank = facts.folded ? 0 : node.op->is_contraction() ? 3 : offloaded ? 1 : 2;
    for (const int source : node.span.sources) {
      if (rank < ranks_[source] || !reports(node, source)) continue;
      ranks_[source] = rank;
      NodeReport& report = entry(source);
      if (facts.folded) {
        report.reason =
            where_ + "it depends only on shapes and constants, and is computed when a plan is made";
        continue;
      }
      report.placement = offloaded ? Placement::Offloaded : Placement::Fallback;
      report.kernel = facts.kernel;
      report.reason =
          where_ + (node.region == kNoRegion || offloaded ? reason_for(node, graph_.sources[source])
                                                          : why_on_fallback(*node.op, facts));
      report.region = region_number(region_of(node, facts));
    }
  }

  /// Divides a node's MACs equally among its source contractions. Merged dense layers have the same width,
  /// and attention's two products nearly always the same size.
  void share_macs(const Node& node, std::int64_t macs) {
    report_.total_macs += macs;
    if (!node.op->is_contraction() || node.span.sources.empty()) return;
    std::vector<int> owners = node.span.sources;
    std::erase_if(owners, [&](int source) { return !entry(source).contraction; });
    if (owners.empty()) owners = {node.span.sources.back()};
    for (std::int64_t left = std::ssize(owners); const int owner : owners) {
      const std::int64_t share = macs / left--;
      entry(owner).contraction = true;
      entry(owner).macs += share;
      macs -= share;
    }
  }

  const Graph& graph_;
  Totals& totals_;
  Explanation& report_;
  /// What the reasons of a body's nodes start with.
  std::string where_;
  int first_region_;
  /// Per source: its index in Explanation::nodes, and the rank of the node that it is reported by.
  std::vector<int> entries_;
  std::vector<int> ranks_;
  /// Per value: its layer, or -1.
  std::vector<int> producers_;
};

}  // namespace

Explanation explain_graph(const Graph& graph, std::span<const NodeFacts> facts) {
  if (facts.size() != graph.nodes.size())
    fail("there are facts for ", facts.size(), " of ", graph.nodes.size(), " nodes");
  Totals totals;
  Reporter(graph, totals).run(facts);
  Explanation& report = totals.report;
  report.offloaded_mac_share = totals.share_of_macs(
      [&](std::size_t layer) { return report.layers[layer].region != kNoRegion ? 1.0 : 0.0; });
  report.quantized_mac_share =
      totals.share_of_macs([&](std::size_t layer) { return totals.quantized_parts[layer]; });
  return std::move(report);
}

std::string_view to_string(Placement placement) {
  return placement == Placement::Offloaded  ? "offloaded"
         : placement == Placement::Fallback ? "fallback"
                                            : "folded";
}

}  // namespace blocq

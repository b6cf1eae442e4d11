#include "views/dot.h"

#include <map>

namespace blocq::cli {
namespace {

// One line of a quoted label. Graphviz expands entities there too.
std::string label_line(std::string_view text) {
  std::string line;
  for (const char c : shortened(text, 80)) {
    if (c == '"' || c == '\\') line += '\\';
    line += c == '&' ? "&amp;" : std::string(1, c);
  }
  return line.empty() ? line : line + "\\n";
}

}  // namespace

std::string explanation_dot(const Report& report) {
  const Explanation& explanation = report.explanation;
  const std::vector<double> seconds = layer_seconds(report);
  std::map<int, std::string> nodes_by_region;
  std::string edges;
  for (std::size_t i = 0; i < explanation.layers.size(); ++i) {
    const LayerReport& layer = explanation.layers[i];
    const bool folded = is_folded(explanation, layer);
    const std::string label = label_line(layer.op) + label_line(layer.name) +
                              label_line(folded ? "folded" : layer.kernel) + label_line(output_of(layer)) +
                              label_line(seconds[i] > 0 ? duration(seconds[i]) : "");
    nodes_by_region[layer.region] += concat("  n", i, " [label=\"", label, "\", fillcolor=\"",
                                            folded ? "#eeeeee" : region_colour(layer.region), "\"];\n");
    for (const int input : layer.inputs) edges += concat("  n", input, " -> n", i, ";\n");
  }

  std::string text =
      "digraph model {\n  node [shape=box, style=\"filled,rounded\", fontname=Helvetica, fontsize=10];\n";
  for (const auto& [region, nodes] : nodes_by_region) {
    text += region < 0 ? nodes
                       : concat("  subgraph cluster_", region, " { label=\"", region_name(region), "\";\n",
                                nodes, "  }\n");
  }
  return text + edges + "}\n";
}

}  // namespace blocq::cli

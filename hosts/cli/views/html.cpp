#include "views/html.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "blocq/text.h"
#include "views/graph_layout.h"

namespace blocq::cli {
namespace {

constexpr std::string_view kStyle =
#include "page_css.inc"
    ;

std::string escaped(std::string_view text) {
  std::string html;
  for (const char c : printable(text)) {
    const bool special = std::string_view("&<>\"'").find(c) != std::string_view::npos;
    html += special ? concat("&#", int{c}, ';') : std::string(1, c);
  }
  return html;
}

// Cells are HTML.
std::string table_row(const Row& cells, std::string_view tag = "td") {
  std::string html = "<tr>";
  for (const std::string& cell : cells) html += concat('<', tag, '>', cell, "</", tag, '>');
  return html + "</tr>\n";
}

// Labels and values are text. Those with no value are left out.
std::string definitions(const std::vector<Row>& pairs) {
  std::string html = "<dl>";
  for (const Row& pair : pairs) {
    if (!pair[1].empty()) html += concat("<dt>", escaped(pair[0]), "</dt><dd>", escaped(pair[1]), "</dd>");
  }
  return html + "</dl>\n";
}

std::string swatch(int region) {
  return concat("<span class='swatch' style='background:", region_colour(region), "'>", region_name(region),
                "</span>");
}

std::string curve(const Line& line) {
  const auto [from, to, ends_at_box] = line;
  const int middle = (from.y + to.y) / 2;
  return concat("<path class='edge' d='M", from.x, ' ', from.y, 'C', from.x, ' ', middle, ' ', to.x, ' ',
                middle, ' ', to.x, ' ', to.y, "'/>",
                ends_at_box ? concat("<path class='head' d='M", to.x, ' ', to.y, "l-3-5h6z'/>") : "", '\n');
}

std::string svg_text(std::string_view style, Point at, std::string_view text) {
  return concat("<text class='", style, "' x='", at.x, "' y='", at.y, "'>", escaped(text), "</text>");
}

// Layers are known by their position among those drawn.
std::string numbers(const std::vector<int>& nodes) {
  std::vector<std::string> labels(nodes.size());
  std::ranges::transform(nodes, labels.begin(), [](int node) { return concat('#', node); });
  return nodes.size() > 2 ? labels[0] + concat(" +", nodes.size() - 1) : list_of(labels, 2);
}

class Page {
 public:
  explicit Page(const Report& report) : report_(report), explanation_(report.explanation) {
    const std::vector<double> seconds = layer_seconds(report);
    std::vector<int> node_of_layer(explanation_.layers.size(), -1);
    for (std::size_t i = 0; i < explanation_.layers.size(); ++i) {
      const LayerReport& layer = explanation_.layers[i];
      if (is_folded(explanation_, layer)) continue;
      std::set<int> inputs;
      for (const int input : layer.inputs) inputs.insert(node_of_layer.at(input));
      inputs.erase(-1);
      node_of_layer[i] = static_cast<int>(layers_.size());
      layers_.push_back(&layer);
      inputs_.emplace_back(inputs.begin(), inputs.end());
      seconds_.push_back(seconds[i]);
      slowest_ = std::max(slowest_, seconds[i]);
    }
  }

  std::string html() const {
    const std::string title = escaped(std::filesystem::path(report_.model).filename().native());
    std::string cards;
    for (int node = 0; node < std::ssize(layers_); ++node) cards += card(node);
    return concat(
        "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>\n"
        "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; style-src "
        "'unsafe-inline'\">\n"
        "<meta name='viewport' content='width=device-width, initial-scale=1'>\n<title>",
        title, " - blocq explain</title>\n<style>\n", kStyle, "</style></head>\n<body><main><h1>", title,
        "</h1>\n", definitions(summary_rows(report_)), graph(),
        group_table("On the fallback", fallback_groups(explanation_)),
        group_table("In float", float_groups(explanation_)), layer_table(), folded_table(), "</main>\n",
        cards, "</body></html>\n");
  }

 private:
  std::string time_of(int node) const { return seconds_[node] > 0 ? duration(seconds_[node]) : ""; }

  std::string speed_of(int node) const {
    const double speed = gmacs_per_second({.macs = layers_[node]->macs, .seconds = seconds_[node]});
    return speed > 0 ? fixed(speed, 1) : "";
  }

  std::string time_bar(int node) const {
    constexpr int kLongestBar = kBoxWidth - 64;
    return concat("<rect class='bar' x='6' y='46' height='5' width='",
                  fixed(kLongestBar * seconds_[node] / slowest_, 1), "'/>",
                  svg_text("fact end", {kBoxWidth - 6, 52}, time_of(node)));
  }

  std::string box(const Box& box) const {
    const LayerReport& layer = *layers_[box.node];
    std::string html = concat("<a class='layer' href='#layer-", box.node, "'><g transform='translate(",
                              box.top.x - kBoxWidth / 2, ' ', box.top.y, ")'><title>", escaped(layer.name),
                              "</title><rect class='box' width='", kBoxWidth, "' height='", kBoxHeight,
                              "' rx='5' fill='", region_colour(layer.region), "'/>");
    html += svg_text("op", {6, 14}, concat('#', box.node, ' ', shortened(layer.op, 21)));
    html += svg_text("fact", {6, 27}, shortened(layer.name, 31));
    html += svg_text("fact dim", {6, 39}, shortened(layer.kernel, 31));
    html += seconds_[box.node] > 0 ? time_bar(box.node)
                                   : svg_text("fact dim", {6, 52}, shortened(output_of(layer), 31));
    if (!box.far_inputs.empty()) html += svg_text("far", {6, -4}, "from " + numbers(box.far_inputs));
    if (!box.far_consumers.empty()) {
      html += svg_text("far end", {kBoxWidth - 6, kBoxHeight + 11}, "to " + numbers(box.far_consumers));
    }
    return html + "</g></a>\n";
  }

  std::string legend() const {
    constexpr int kRegionsShown = 12;
    std::string html = "<p class='legend'>";
    for (int region = 0; region < std::min(explanation_.regions, kRegionsShown); ++region)
      html += swatch(region);
    return concat(html, explanation_.regions > kRegionsShown ? "... " : "", swatch(-1),
                  "Read each panel downwards. Click a layer for its sources and layouts.",
                  slowest_ > 0 ? " Bars compare times." : "", "</p>\n");
  }

  std::string graph() const {
    std::string html = legend() + "<div class='graph'>\n";
    for (const Panel& panel : lay_out(inputs_)) {
      html += concat("<svg width='", panel.width, "' height='", panel.height, "'>\n");
      for (const Line& line : panel.lines) html += curve(line);
      for (const Box& each : panel.boxes) html += box(each);
      html += "</svg>\n";
    }
    return html + "</div>\n";
  }

  std::string weight_facts(const LayerReport& layer) const {
    if (layer.weight < 0) return "";
    const WeightReport& weight = explanation_.weights.at(layer.weight);
    return "<h3>Weight</h3>" + definitions({{"Name", weight.name},
                                            {"Layout", weight.layout},
                                            {"Kernel layout", weight.kernel_layout},
                                            {"Logical shape", to_string(weight.logical_shape)},
                                            {"Padded shape", to_string(weight.padded_shape)},
                                            {"Stored shape", to_string(weight.stored_shape)}});
  }

  // Hidden until its layer's link is followed.
  std::string card(int node) const {
    const LayerReport& layer = *layers_[node];
    std::string sources;
    for (const int index : layer.sources) {
      const NodeReport& source = explanation_.nodes.at(index);
      const bool declined = source.placement == Placement::Fallback;
      sources += concat("<li><b>", escaped(source.op), "</b> ", escaped(source.name),
                        declined ? "<br><i>" + escaped(source.reason) + "</i>" : "", "</li>");
    }
    std::string inputs;
    for (const int input : inputs_[node]) inputs += concat("<li>", link(input), "</li>");
    return concat("<aside id='layer-", node, "'><a class='close' href='#closed'>Close</a><h2>#", node, ' ',
                  escaped(layer.op), "</h2>", swatch(layer.region),
                  definitions({{"Name", layer.name},
                               {"Kernel", layer.kernel},
                               {"Output", output_of(layer)},
                               {"MACs", layer.macs > 0 ? large_number(layer.macs) : ""},
                               {"Time", time_of(node)},
                               {"GMAC/s", speed_of(node)}}),
                  weight_facts(layer), "<h3>Source nodes</h3><ul>", sources, "</ul>",
                  inputs.empty() ? "" : "<h3>Fed by</h3><ul>" + inputs + "</ul>", "</aside>\n");
  }

  std::string link(int node) const {
    return concat("<a href='#layer-", node, "'>#", node, ' ', escaped(layers_[node]->name), "</a>");
  }

  static std::string group_table(const std::string& heading, const std::vector<NodeGroup>& groups) {
    std::string rows;
    for (const NodeGroup& group : groups) {
      rows += table_row({escaped(group.op), std::to_string(group.names.size()), escaped(group.reason),
                         escaped(list_of(group.names, 3))});
    }
    if (rows.empty()) return "";
    return concat("<h2>", heading, "</h2><table>", table_row({"Operator", "Count", "Reason", "Nodes"}, "th"),
                  rows, "</table>\n");
  }

  std::string layer_table() const {
    std::string rows;
    for (int node = 0; node < std::ssize(layers_); ++node) {
      const LayerReport& layer = *layers_[node];
      rows += table_row({link(node), escaped(layer.op), swatch(layer.region), escaped(layer.kernel),
                         layer.weight < 0 ? "" : escaped(explanation_.weights.at(layer.weight).kernel_layout),
                         output_of(layer), time_of(node), speed_of(node)});
    }
    const bool timed = slowest_ > 0;
    const Row head = {"Layer",         "Operator", "Runs in",           "Kernel",
                      "Weight layout", "Output",   timed ? "Time" : "", timed ? "GMAC/s" : ""};
    return concat("<h2>Layers</h2><table class='layers'>", table_row(head, "th"), rows, "</table>\n");
  }

  std::string folded_table() const {
    std::string rows;
    for (const NodeReport& node : explanation_.nodes) {
      if (node.placement == Placement::Folded)
        rows += table_row({escaped(node.name), escaped(node.op), escaped(node.reason)});
    }
    if (rows.empty()) return "";
    return concat("<details><summary>Folded nodes, which a call does not run</summary><table>",
                  table_row({"Node", "Operator", "Reason"}, "th"), rows, "</table></details>\n");
  }

  const Report& report_;
  const Explanation& explanation_;
  // One entry for each layer that is drawn.
  std::vector<const LayerReport*> layers_;
  std::vector<std::vector<int>> inputs_;
  std::vector<double> seconds_;
  double slowest_ = 0;
};

}  // namespace

std::string explanation_html(const Report& report) { return Page(report).html(); }

}  // namespace blocq::cli

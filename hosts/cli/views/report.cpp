#include "views/report.h"

#include <algorithm>
#include <array>
#include <map>

#include "blocq/text.h"

namespace blocq::cli {
namespace {

std::string placements(const Explanation& explanation) {
  const auto count = [&](Placement placement) {
    return std::ranges::count(explanation.nodes, placement, &NodeReport::placement);
  };
  return concat(count(Placement::Offloaded), " offloaded, ", count(Placement::Fallback), " on the fallback, ",
                count(Placement::Folded), " folded");
}

std::string input_shapes(const Explanation& explanation) {
  std::vector<std::string> inputs;
  for (const ValueInfo& input : explanation.inputs) {
    inputs.push_back(
        concat(input.name, ' ', to_string(input.type), ' ', input.shape ? to_string(*input.shape) : "?"));
  }
  if (inputs.empty()) return "none";
  return list_of(inputs, 6) + (explanation.shapes_assumed ? " (assumed; set with --shape)" : "");
}

// The kernels of offloaded layers, those with the most work first.
std::string kernels(const Explanation& explanation) {
  struct Use {
    std::string kernel;
    std::int64_t macs = 0;
    int layers = 0;
  };
  std::vector<Use> uses;
  for (const LayerReport& layer : explanation.layers) {
    if (layer.region < 0 || layer.kernel.empty()) continue;
    auto use = std::ranges::find(uses, layer.kernel, &Use::kernel);
    if (use == uses.end()) use = uses.insert(use, {layer.kernel});
    use->macs += layer.macs;
    ++use->layers;
  }
  std::ranges::stable_sort(uses, std::greater(), &Use::macs);
  std::vector<std::string> parts(uses.size());
  std::ranges::transform(uses, parts.begin(),
                         [](const Use& use) { return concat(use.layers, " x ", use.kernel); });
  return parts.empty() ? "the fallback's only" : list_of(parts, 4);
}

std::string time_split(const Report& report) {
  const std::vector<double> seconds = layer_seconds(report);
  double offloaded = 0;
  for (std::size_t i = 0; i < seconds.size(); ++i)
    offloaded += report.explanation.layers[i].region >= 0 ? seconds[i] : 0;
  const double total = total_seconds(report.profile);
  return concat(duration(total), ", ", percent(total > 0 ? offloaded / total : 0), " of it in regions");
}

// Joins groups of one node each, where they have the same operator and reason.
std::vector<NodeGroup> merged(const std::vector<NodeGroup>& singles) {
  std::vector<NodeGroup> groups;
  std::map<std::pair<std::string, std::string>, std::size_t> positions;
  for (const NodeGroup& single : singles) {
    const auto [position, is_new] = positions.try_emplace({single.op, single.reason}, groups.size());
    if (is_new) groups.push_back({single.op, single.reason});
    groups[position->second].macs += single.macs;
    groups[position->second].names.push_back(single.names[0]);
  }
  std::ranges::stable_sort(groups, std::greater(),
                           [](const NodeGroup& group) { return std::pair(group.macs, group.names.size()); });
  return groups;
}

}  // namespace

std::vector<Row> summary_rows(const Report& report) {
  const Explanation& explanation = report.explanation;
  std::vector<Row> rows = {
      {"Offloaded",
       concat(percent(explanation.offloaded_mac_share), " of ", large_number(explanation.total_macs),
              " MACs, in ", count_of(explanation.regions, "region"))},
      {"Quantized", concat(percent(explanation.quantized_mac_share), " of them are multiplied as integers")},
      {"Nodes", placements(explanation)},
      {"CPU", concat(printable(explanation.cpu), ", ", explanation.isa, ", ",
                     count_of(explanation.threads, "thread"))},
      {"Kernels", kernels(explanation)},
      {"Inputs", input_shapes(explanation)},
  };
  if (!report.profile.empty()) rows.push_back({"Time", time_split(report)});
  return rows;
}

std::vector<NodeGroup> fallback_groups(const Explanation& explanation) {
  std::vector<NodeGroup> nodes;
  for (const NodeReport& node : explanation.nodes) {
    if (node.placement == Placement::Fallback)
      nodes.push_back({node.op, node.reason, node.macs, {node.name}});
  }
  return merged(nodes);
}

std::vector<NodeGroup> float_groups(const Explanation& explanation) {
  std::vector<NodeGroup> layers;
  for (const LayerReport& layer : explanation.layers) {
    if (!layer.float_reason.empty())
      layers.push_back({layer.op, layer.float_reason, layer.macs, {layer.name}});
  }
  return merged(layers);
}

std::vector<double> layer_seconds(const Report& report) {
  std::vector<double> seconds(report.explanation.layers.size());
  for (const StepProfile& step : report.profile) {
    if (step.layer >= 0) seconds.at(step.layer) += step.seconds;
  }
  return seconds;
}

bool is_folded(const Explanation& explanation, const LayerReport& layer) {
  const auto folded = [&](int source) { return explanation.nodes.at(source).placement == Placement::Folded; };
  return layer.region < 0 && !layer.sources.empty() && std::ranges::all_of(layer.sources, folded);
}

std::string output_of(const LayerReport& layer) {
  // Without a kernel the layer was not planned, and an empty shape does not mean a scalar. Nor does it
  // where a body decides the shape.
  const bool has_bodies = layer.op == "If" || layer.op == "Loop" || layer.op == "Scan";
  const bool known = (!layer.kernel.empty() && !has_bodies) || !layer.output_shape.empty();
  return concat(to_string(layer.output_type), ' ',
                known ? to_string(layer.output_shape) : "(shape known when run)");
}

std::string region_name(int region) { return region < 0 ? "fallback" : concat("region ", region); }

std::string_view region_colour(int region) {
  // Cool colours for regions, so that the warm one of the fallback stands out.
  constexpr std::array<std::string_view, 6> kColours = {"#cfe3fb", "#cdeed5", "#e2d9f8",
                                                        "#c5eef0", "#e2efbf", "#f3d8f0"};
  return region < 0 ? "#fddcb8" : kColours[region % kColours.size()];
}

}  // namespace blocq::cli

#pragma once

#include <string>
#include <vector>

#include "blocq/explanation.h"
#include "support/format.h"
#include "support/measure.h"

// What the text, DOT and HTML views of an explanation have in common.
namespace blocq::cli {

struct Report {
  std::string model;
  Explanation explanation;
  /// Empty unless the model was profiled.
  Profile profile;
};

/// Nodes of one type that are on the fallback, or in float, for one reason.
struct NodeGroup {
  std::string op;
  std::string reason;
  std::int64_t macs = 0;
  std::vector<std::string> names;
};

/// Pairs of a label and a printable value.
std::vector<Row> summary_rows(const Report& report);
/// Those with the most work first.
std::vector<NodeGroup> fallback_groups(const Explanation& explanation);
std::vector<NodeGroup> float_groups(const Explanation& explanation);
/// One entry per layer.
std::vector<double> layer_seconds(const Report& report);
/// Whether the layer is shape arithmetic, which a call does not run.
bool is_folded(const Explanation& explanation, const LayerReport& layer);
/// Such as "uint8 [1, 64, 56, 56]".
std::string output_of(const LayerReport& layer);
/// "region 0", or "fallback" for -1.
std::string region_name(int region);
/// A light colour, such as "#cfe3fb".
std::string_view region_colour(int region);

}  // namespace blocq::cli

#pragma once

#include <optional>

#include "blocq/explanation.h"
#include "ir/graph.h"
#include "runtime/plan/node_facts.h"

// What a report says of one layer.
namespace blocq {

/// kNoRegion if it runs the fallback's kernel, even inside a region.
int region_of(const Node& node, const NodeFacts& facts);

/// Fills in the arithmetic of a contraction, and why it is in float.
void describe_arithmetic(const Graph& graph, const Node& node, const NodeFacts& facts, bool reads_dequantized,
                         LayerReport& layer);
/// The part of its work that is multiplied as integers.
double quantized_part(const LayerReport& layer, const NodeFacts& facts);

/// Empty unless it is an offloaded layer with a constant weight.
std::optional<WeightReport> weight_report(const Graph& graph, const Node& node, const NodeFacts& facts);

}  // namespace blocq

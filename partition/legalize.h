#pragma once

#include "ir/graph.h"
#include "partition/target.h"

namespace blocq {

/// Rewrites the quantized contractions in regions for a CPU, keeping every integer sum. On x86 their data
/// becomes uint8 and their constant weights int8, values and zero points shifted by 128 together; on Arm with
/// dot product both get one type. Other constants stay shared with the graph's copies, and packed weights
/// stay packed.
void legalize(Graph& graph, const Target& target);

}  // namespace blocq

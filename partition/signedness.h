#pragma once

#include <cstddef>
#include <vector>

#include "ir/graph.h"
#include "ops/fused/contraction.h"

// Decides which 8-bit activations legalization moves into the other 8-bit type.
namespace blocq {

/// The node's operator if it is an offloaded contraction of 8-bit operands, or null.
const Contraction* quantized_contraction(const Graph& graph, const Node& node);

/// The inputs whose 8-bit elements an offloaded node only copies to its outputs. Empty for any other node.
std::vector<std::size_t> moved_inputs(const Graph& graph, const Node& node);

/// For each value, whether it should be made in the other 8-bit type, so that contractions get `data_type`
/// and int8. Values that must have one type, such as those around a Concat, get one answer.
std::vector<bool> values_to_shift(const Graph& graph, DType data_type);

}  // namespace blocq

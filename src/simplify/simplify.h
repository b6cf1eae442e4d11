#pragma once

#include "base/memory_budget.h"
#include "ir/graph.h"

namespace blocq {

/// Folds constants and rewrites every form of quantization into one: quantized conv, dense and matmul become
/// fused ops with no epilogue, and all else is a float op between DequantizeLinear and QuantizeLinear.
/// Float layers with constant weights become fused ops too, so that batch norm folds into both kinds alike.
/// The result does not depend on the CPU or on input shapes. Throws if constants would take more than
/// `memory_limit`.
void simplify(Graph& graph, std::uint64_t memory_limit = kNoMemoryLimit);

}  // namespace blocq

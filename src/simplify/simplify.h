#pragma once

#include "ir/graph.h"

namespace blocq {

/// Folds constants and rewrites every form of quantization into one: quantized conv, dense and matmul become
/// fused ops with no epilogue, and all else is a float op between DequantizeLinear and QuantizeLinear.
/// Float layers with constant weights become fused ops too, so that batch norm folds into both kinds alike.
/// The result does not depend on the CPU or on input shapes.
void simplify(Graph& graph);

}  // namespace blocq

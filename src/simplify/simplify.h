#pragma once

#include "ir/graph.h"

namespace blocq {

/// Folds constants and rewrites every form of quantization into one: quantized conv, dense and matmul become
/// fused ops with no epilogue, and all else is a float op between DequantizeLinear and QuantizeLinear.
/// The result does not depend on the CPU or on input shapes.
void simplify(Graph& graph);

}  // namespace blocq

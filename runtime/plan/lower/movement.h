#pragma once

#include "runtime/plan/lower/lowering.h"

namespace blocq {

/// Lowers an ONNX operator that only moves or rescales data so that it works on its input as that lies in
/// memory, or moves nothing at all. Returns false if it has no better way than the fallback's.
bool lower_movement(const Lowering& node);

/// Whether a region may do the operator's work by placing tensors, without its portable kernel.
bool moves_in_region(const Op& op);

}  // namespace blocq

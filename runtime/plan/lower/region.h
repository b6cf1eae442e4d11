#pragma once

#include "runtime/plan/lower/lowering.h"

namespace blocq {

/// Lowers a node of an offloaded region to its fastest exact steps, keeping activations channels-last.
void lower_in_region(const Lowering& node);

}  // namespace blocq

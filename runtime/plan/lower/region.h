#pragma once

#include "runtime/plan/lower/lowering.h"

namespace blocq {

/// Lowers a node of an offloaded region to its fastest exact steps, keeping activations channels-last.
void lower_in_region(const Lowering& node);

/// Whether that may give steps other than the fallback's.
bool has_region_kernel(const Op& op);
/// For a node of a region that gets the fallback's.
std::string why_on_fallback(const Op& op, const NodeFacts& facts);

}  // namespace blocq

#pragma once

#include "runtime/plan/lower/lowering.h"

namespace blocq {

/// Lowers a node of an offloaded region to its fastest exact steps, keeping activations channels-last.
void lower_in_region(const Lowering& node);

/// Whether lower_in_region() may give this operator other steps than the fallback's.
bool has_region_kernel(const Op& op);
/// The reason to report for a node of a region that runs on the fallback.
std::string why_on_fallback(const Op& op, const NodeFacts& facts);

}  // namespace blocq
